package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
)

// load parses a command line as serve does, over a file with this text.
func load(t *testing.T, file string, args ...string) (*Config, error) {
	t.Helper()
	home := t.TempDir()
	places := Places{Config: home, State: home, Cache: t.TempDir()}
	if err := os.WriteFile(places.File(), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	var line struct {
		Serve struct {
			Flags Flags `embed:""`
		} `cmd:""`
	}
	if _, err := kong.Must(&line).Parse(append([]string{"serve"}, args...)); err != nil {
		return nil, err
	}
	return Load(places, line.Serve.Flags)
}

func mustLoad(t *testing.T, file string, args ...string) *Config {
	t.Helper()
	c, err := load(t, file, args...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDefaultsGrantNothing(t *testing.T) {
	c, err := Load(Places{Config: filepath.Join(t.TempDir(), "absent")}, Flags{})
	if err != nil {
		t.Fatal(err)
	}
	p := c.AllProfiles()[0]
	if len(p.Roots)+len(p.AllowHost)+len(p.Hosts)+len(p.Secrets) > 0 || p.OutputDir != "" || p.AskUnlisted {
		t.Errorf("the default profile grants something: %+v", p)
	}
	want := policy.Limits{Disk: 256 << 20, Processes: 128, OpenFiles: 1024, Output: 16 << 20, Download: 32 << 20, CallsPerMinute: 3000, Concurrent: 8}
	if p.Limits != want || p.Timeout.String() != "30s" || p.MaxTimeout.String() != "5m" || p.Memory != 512<<20 || c.Driver != "auto" {
		t.Errorf("the defaults are %+v, with driver %q", p, c.Driver)
	}
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	const file = `
timeout = "1s"
max_timeout = "1m"
memory = "100MiB"
pool = 3
ignore_robots_txt = true
allow_host = ["file.example"]
allow_origin = ["https://file.example"]
`
	t.Setenv("COFFERDAM_TIMEOUT", "2s")
	t.Setenv("COFFERDAM_MEMORY", "200MiB")
	t.Setenv("COFFERDAM_ALLOW_HOST", "variable.example")
	t.Setenv("COFFERDAM_ALLOW_ORIGIN", "https://a.example https://b.example")
	c := mustLoad(t, file, "--timeout", "3s", "--pool", "0", "--ignore-robots-txt=false", "--allow-host", "flag.example")
	got := []any{c.Timeout.String(), c.Memory.String(), c.MaxTimeout.String(), *c.Pool, c.IgnoreRobotsTxt, c.AllowHost, c.AllowOrigin}
	want := []any{"3s", "200 MiB", "1m", 0, false, []string{"flag.example"}, []string{"https://a.example", "https://b.example"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEveryFlagHasAKeyAndAVariableOfItsName(t *testing.T) {
	var flags Flags
	for _, flag := range kong.Must(&flags).Model.Flags[1:] { // the first is --help
		name := strings.ReplaceAll(flag.Name, "-", "_")
		if key := flag.Tag.Get("toml"); key != name && key != name+"s" {
			t.Errorf("--%s has the key %q", flag.Name, key)
		}
		if !slices.Equal(flag.Envs, []string{"COFFERDAM_" + strings.ToUpper(name)}) {
			t.Errorf("--%s has the variables %v", flag.Name, flag.Envs)
		}
	}
}

func TestFaultsNameTheirPlaceAndCure(t *testing.T) {
	for _, test := range []struct{ file, args, want string }{
		{file: "\n\ntimeuot = '1s'", want: `cofferdam.toml:3: unknown key "timeuot"; did you mean "timeout"\?`},
		{file: "allow-host = []", want: `:1: .*did you mean "allow_host"`},
		{file: "[limits]\nspeed = 1", want: `:2: unknown key "limits.speed"; the keys here are cpu, disk`},
		{file: "[limits]\ntimeout = '1s'", want: `:2: .*move it above`},
		{file: "[limitz]\ndisk = '1GiB'", want: `:1: unknown key "limitz"; did you mean "limits"`},
		{file: "[profiles.a]\nsubject = ['x']", want: `:2: .*did you mean "subjects"`},
		{file: "[[host]]\npatern = 'x'", want: `:2: .*did you mean "pattern"`},
		{file: "a.b.c = 1", want: `:1: unknown key`},
		{file: "roots = '/srv'", want: `:1: roots has the wrong type; write it as a list`},
		{file: "pool = 'many'", want: `:1: pool has the wrong type; write it as a whole number`},
		{file: "\ntimeout = 30", want: `:2: timeout has no unit; write it like "30s"`},
		{file: "[audit]\nkeep = 90", want: `:2: audit.keep has no unit`},
		{file: "timeout = '30'", want: `:1: .*write it like 30s`},
		{file: "memory = 512", want: `:1: memory: 512 B is too little; make it at least 32 MiB`},
		{file: "\ndriver = qemu", want: `:2: .*quotes`},
		{file: "driver = 'docker'", want: `:1: driver: "docker" is unknown; use auto, .* or process`},
		{file: "links = 'hide'", want: `:1: .*keep, defang or drop`},
		{file: "version = 2", want: `:1: version: .*upgrade`},
		{file: "tools = ['delete_file']", want: `:1: tools: "delete_file" is unknown`},
		{file: "timeout = '2m'\nmax_timeout = '1m'", want: `:1: timeout: 2m is more than max_timeout`},
		{file: "\n[oidc]\nissuer = 'https://id.example'", want: `:2: oidc: .*audience`},
		{file: "\n[alerts]\nkinds = ['limit']", want: `:2: alerts: .*webhook`},
		{file: "\ntls_cert = 'c.pem'", want: `:2: tls_cert: .*give both`},
		{file: "[[host]]\npattern = 'a.example'\n[[host]]\nmethods = ['GET']", want: `:3: host: .*add pattern`},
		{file: "\n[secrets.KEY2]\nfile = 'k'", want: `:2: secrets.KEY2: .*add hosts`},
		{file: "\n[files]\ndeny = ['[']", want: `:2: files: `},
		{file: "[limits]\n\nconcurrent = 0", want: `:3: limits.concurrent: 0 is too little`},
		{file: "\n[profiles.a]\nroots = ['/srv']", want: `:2: profiles.a: this profile is for nobody; add subjects`},
		{file: "[profiles.default]\nsubjects = ['x']", want: `:1: .*top level`},
		{file: "[profiles.b]\nsubjects = ['x']\n[profiles.a]\nsubjects = ['x']", want: `:4: .*"x" is in the profile b too`},
		{file: "[profiles.a]\ngroups = ['x']\ntrifecta = 'maybe'", want: `:3: profiles.a.trifecta: `},
		{file: "[profiles.a]\ngroups = ['x']\nlimits.processes = 0", want: `:3: profiles.a.limits.processes: 0 is too little`},
		{file: "[profiles.a]\ngroups = ['x']\n[[profiles.a.host]]\npaths = ['/']", want: `:3: profiles.a.host: `},
		{file: "driver = 'a'\ntrifecta = 'b'", want: `(?s):1: driver.*:2: trifecta`},
		{file: "timeout = '1s'", args: "--timeout 0s", want: `^--timeout: 0s is too little`},
		{args: "--code-network open", want: `^--code-network: "open" is unknown; use none, allowlist or public`},
		{args: "--allow-host a..example", want: `a\.\.example`},
		{args: "--secret KEY", want: `NAME=HOST`},
		{args: "--compat fetch,git", want: `^--compat: "git" is unknown`},
		{args: "--pool=-1", want: `^--pool: -1 is too little`},
		{args: "--root=", want: `^--root: a root is empty`},
		{args: "--http 192.0.2.1:80", want: `--tls-cert`},
	} {
		_, err := load(t, test.file, strings.Fields(test.args)...)
		if err == nil || !regexp.MustCompile(test.want).MatchString(err.Error()) {
			t.Errorf("%q %s:\n got %v\nwant %s", test.file, test.args, err, test.want)
		}
	}
}

func TestOneTimeoutMovesTheOtherOutOfItsWay(t *testing.T) {
	for args, want := range map[string]string{"--timeout 10m": "10m 10m", "--max-timeout 5s": "5s 5s", "--timeout 1s": "1s 5m"} {
		c := mustLoad(t, "", strings.Fields(args)...)
		if got := c.Timeout.String() + " " + c.MaxTimeout.String(); got != want {
			t.Errorf("%s gave %s, want %s", args, got, want)
		}
	}
}

func TestProfilesInheritLimitsButNoGrants(t *testing.T) {
	all := mustLoad(t, `
timeout = "7s"
tools = []
roots = ["/srv"]
allow_host = ["*"]
code_network = "public"
ask_unlisted = true
[limits]
processes = 20
[secrets.KEY]
hosts = ["api.example"]
[profiles.zed]
groups = ["z"]
limits.disk = "10MiB"
[profiles.abe]
groups = ["a"]
`, "--secret", "OTHER=b.example").AllProfiles()
	if names := []string{all[0].Name, all[1].Name, all[2].Name}; !slices.Equal(names, []string{"default", "zed", "abe"}) {
		t.Fatalf("the order is %v, not the file's", names)
	}
	if top := all[0]; top.Tools == nil || len(top.Secrets) != 2 || top.CodeNetwork != egress.ModePublic {
		t.Errorf("the default profile is %+v", top)
	}
	zed := all[1]
	if time.Duration(zed.Timeout) != 7*time.Second || zed.Limits.Processes != 20 || zed.Limits.Disk != 10*units.MiB {
		t.Errorf("limits: %v, %+v", zed.Timeout, zed.Limits)
	}
	if len(zed.Roots)+len(zed.AllowHost)+len(zed.Secrets) > 0 || zed.CodeNetwork == egress.ModePublic || zed.AskUnlisted || zed.Tools != nil {
		t.Errorf("a grant was inherited: %+v", zed)
	}
	if got := mustLoad(t, "[profiles.a]\ngroups = ['a']", "--code-network", "none").AllProfiles()[1].CodeNetwork; got != egress.ModeNone {
		t.Errorf("--code-network none became %q in a profile", got)
	}
}

func TestPathsStartFromWhereTheyWereWritten(t *testing.T) {
	user, work := t.TempDir(), t.TempDir()
	t.Setenv("HOME", user)
	t.Chdir(work)
	c := mustLoad(t, `
roots = ["data", "~/notes"]
[profiles.a]
groups = ["a"]
secrets.KEY = { hosts = ["api.example"], file = "../key.txt" }
`, "--output-dir", "out")
	if want := []string{filepath.Join(c.Places.Config, "data"), filepath.Join(user, "notes")}; !slices.Equal(c.Roots, want) {
		t.Errorf("roots are %v, want %v", c.Roots, want)
	}
	if want := filepath.Join(work, "out"); c.OutputDir != want {
		t.Errorf("the output folder is %s, want %s", c.OutputDir, want)
	}
	if key := filepath.Join(c.Places.Config, "../key.txt"); !slices.Contains(c.OwnFiles(), key) {
		t.Errorf("%s is not among the server's own files, %v", key, c.OwnFiles())
	}
}

func TestExampleLoadsAsItIsAndWithEveryLineInUse(t *testing.T) {
	if got, want := mustLoad(t, Example).AllProfiles(), mustLoad(t, "").AllProfiles(); !reflect.DeepEqual(got, want) {
		t.Errorf("the example changes something:\n%+v\n%+v", got, want)
	}
	c := mustLoad(t, "\ufeff"+strings.ReplaceAll(regexp.MustCompile(`(?m)^# `).ReplaceAllString(Example, ""), "\n", "\r\n"))
	if len(c.Profiles) != 1 || c.Limits != policy.DefaultLimits() {
		t.Errorf("in use, the example has the profiles %v and the limits %+v", c.Profiles, c.Limits)
	}
}

func TestLocate(t *testing.T) {
	t.Setenv("HOME", "/u")
	t.Setenv("XDG_CONFIG_HOME", "/config")
	t.Setenv("XDG_STATE_HOME", "relative")
	t.Setenv("XDG_CACHE_HOME", "")
	if got, err := Locate("", ""); err != nil || got != (Places{"/config/cofferdam", "/u/.local/state/cofferdam", "/u/.cache/cofferdam"}) {
		t.Errorf("by default: %+v, %v", got, err)
	}
	if got, err := Locate("~/h", "/c"); err != nil || got != (Places{"/u/h", "/u/h", "/c"}) {
		t.Errorf("as given: %+v, %v", got, err)
	}
	t.Setenv("HOME", "")
	if _, err := Locate("/h", ""); err == nil || !strings.Contains(err.Error(), "--cache") {
		t.Errorf("with no $HOME: %v", err)
	}
}

func TestAVanishedFileCannotReplaceOneWithSettings(t *testing.T) {
	set := mustLoad(t, "tools = []")
	missing, err := Load(Places{Config: t.TempDir()}, Flags{})
	if err != nil {
		t.Fatal(err)
	}
	for _, vanished := range []*Config{missing, mustLoad(t, ""), mustLoad(t, " \n")} {
		if err := vanished.Follows(set); err == nil || !strings.Contains(err.Error(), "version = 1") {
			t.Errorf("after a file with settings: %v", err)
		}
		if err := vanished.Follows(missing); err != nil {
			t.Errorf("after no file: %v", err)
		}
	}
	for _, meant := range []string{"version = 1", "# tools = []"} {
		if err := mustLoad(t, meant).Follows(set); err != nil {
			t.Errorf("%q: %v", meant, err)
		}
	}
}
