package secrets

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestValuesRotateAndOldOnesAreStillScrubbed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "source")
	for name, c := range map[string]struct {
		spec   Spec
		prefix string
	}{
		"file":    {spec: Spec{File: path}},
		"dotenv":  {Spec{Dotenv: path}, "OTHER=1\nexport KEY="},
		"renamed": {Spec{Dotenv: path, Env: "THEIRS"}, "THEIRS="},
		"command": {spec: Spec{Command: []string{"cat", path}}},
	} {
		now := time.Now()
		vault := NewVault(nil, func() time.Time { return now })
		c.spec.Hosts = []string{"api.example.com"}
		write(t, path, c.prefix+"first-value\n")
		secret, err := vault.Add("KEY", c.spec)
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"first-value", "second-value"} {
			write(t, path, c.prefix+want+"\n")
			now = now.Add(defaultRefresh)
			if got, err := secret.Value(t.Context()); got != want {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
			}
		}
		if got := vault.Scrubber().String("first-value second-value"); strings.Contains(got, "value") {
			t.Errorf("%s: scrubbed to %q", name, got)
		}
	}
}

func TestACommandRunsOncePerRefreshWithoutTheToken(t *testing.T) {
	runs := filepath.Join(t.TempDir(), "runs")
	vault := NewVault([]string{"COFFERDAM_TOKEN=token", "PART=part"}, time.Now)
	spec := Spec{Hosts: []string{"api.example.com:8443"}, Command: []string{"sh", "-c", `echo >>"$0"; echo "value-$PART$COFFERDAM_TOKEN"`, runs}}
	secret, err := vault.Add("KEY", spec)
	if err != nil {
		t.Fatal(err)
	}
	if vault.Bears(t.Context(), "example.com") || !vault.Bears(t.Context(), "api.example.com") || vault.Scrubber().String("value-part") == "value-part" {
		t.Error("the value is not scrubbed from its host's replies before its first use")
	}
	again, _ := vault.Add("KEY", spec)
	for _, s := range []*Secret{secret, again} {
		if got, err := s.Value(t.Context()); got != "value-part" {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if lines, _ := os.ReadFile(runs); len(lines) != 1 {
		t.Errorf("it ran %d times", len(lines))
	}
}

func TestErrorsNameTheCureAndNoValue(t *testing.T) {
	dir, api := t.TempDir(), []string{"api.example.com"}
	for want, spec := range map[string]Spec{
		"no variable KEY":      {Hosts: api},
		"for no host":          {},
		"exact hosts":          {Hosts: []string{"*.example.com"}},
		"never forwarded":      {Hosts: api, Env: "COFFERDAM_TOKEN"},
		"more than one source": {Hosts: api, Env: "A", File: "b"},
		"only to a command":    {Hosts: api, Refresh: 1},
		"not a header name":    {Hosts: api, Header: "X Key"},
		"no such file":         {Hosts: api, File: filepath.Join(dir, "missing")},
		"is empty":             {Hosts: api, File: write(t, filepath.Join(dir, "empty"), "\n")},
		"one line":             {Hosts: api, File: write(t, filepath.Join(dir, "lines"), "hunter2\nmore")},
		"not a valid .env":     {Hosts: api, Dotenv: write(t, filepath.Join(dir, "bad"), `KEY="hunter2`)},
		"does not set KEY":     {Hosts: api, Dotenv: write(t, filepath.Join(dir, "other"), "A=hunter2")},
		"exit status 3":        {Hosts: api, Command: []string{"sh", "-c", "echo hunter2; echo hunter2 >&2; exit 3"}},
	} {
		secret, err := NewVault([]string{"COFFERDAM_TOKEN=hunter2"}, time.Now).Add("KEY", spec)
		if err == nil {
			_, err = secret.Value(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestParseFlags(t *testing.T) {
	specs, err := ParseFlags([]string{"KEY=a.example.com", "KEY=localhost:8443"})
	if err != nil || len(specs["KEY"].Hosts) != 2 {
		t.Errorf("got %v, %v", specs, err)
	}
	for _, flag := range []string{"KEY", "=example.com", "1KEY=example.com", "KEY=hunter2/+"} {
		if _, err := ParseFlags([]string{flag}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", flag, err)
		}
	}
}
