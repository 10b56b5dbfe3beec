package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/base/winpath"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/postgres"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/telemetry"
)

// Version is that of the file's format.
const Version = 1

const (
	defaultTimeout     = units.Duration(30 * time.Second)
	emulatedTimeout    = units.Duration(2 * time.Minute)
	defaultMaxTimeout  = units.Duration(5 * time.Minute)
	defaultMemory      = 512 * units.MiB
	defaultSessionIdle = units.Duration(15 * time.Minute)
	defaultSessionLife = units.Duration(8 * time.Hour)
)

// A Config is all the settings, with defaults filled in and paths made absolute.
// Its top level is the default profile.
type Config struct {
	Places  Places `toml:"-"`
	Version int    `toml:"version" help:"The file's format."`
	Flags

	MaxRunning           int  `toml:"max_running" help:"Calls that run at once, of all subjects together (16, or four for each core if that is more)."`
	FirecrackerSnapshots bool `toml:"firecracker_snapshots" help:"Restore Firecracker VMs from a snapshot rather than boot them."`

	Tools    []string                `toml:"tools" help:"The tools for callers that no profile claims (run_code, fetch_url and read_file, and write_file if there is a write folder)."`
	NoProxy  []string                `toml:"no_proxy" help:"Names and ranges to reach without the proxy."`
	MaxNames int                     `toml:"max_names" help:"Distinct names that one call may reach through wildcards (32)."`
	Limits   policy.Limits           `toml:"limits"`
	Hosts    []egress.HostRule       `toml:"host"`
	Secrets  map[string]secrets.Spec `toml:"secrets"`
	Mirror   egress.Mirror           `toml:"mirror"`

	Databases map[string]postgres.Spec `toml:"databases"`

	Servers  map[string]policy.Server  `toml:"servers"`
	Profiles map[string]policy.Profile `toml:"profiles"`

	Files  roots.Config     `toml:"files"`
	OIDC   auth.OIDC        `toml:"oidc"`
	Audit  audit.Config     `toml:"audit"`
	Alerts telemetry.Alerts `toml:"alerts"`

	// lines says where in the file each key is, and flagged which keys a flag or a
	// variable has overridden.
	lines   map[string]int
	flagged []string
	// blank says that the file was missing, or held only white space.
	blank bool
}

// Load reads the config file, if there is one, and lays flags over it. It reads no
// other file. The error lists every fault found, each with its place and cure.
func Load(places Places, flags Flags) (*Config, error) {
	c := &Config{Places: places, Version: Version, Limits: policy.DefaultLimits()}
	c.Timeout, c.MaxTimeout, c.Memory = defaultTimeout, defaultMaxTimeout, defaultMemory
	c.SessionIdle, c.SessionLife = defaultSessionIdle, defaultSessionLife

	text, err := os.ReadFile(places.File())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the config: %w; --home must name a folder that this user may read", err)
	}
	c.blank = len(bytes.TrimSpace(text)) == 0
	if err := decode(places.File(), text, c); err != nil {
		return nil, err
	}
	// A path in the file is relative to the file, and one in a flag to where it was typed.
	if err := c.anchor(places.Config); err != nil {
		return nil, err
	}
	c.flagged = c.override(flags)
	if err := c.anchor(""); err != nil {
		return nil, err
	}
	c.Driver = cmp.Or(c.Driver, "auto")
	// Setting one of these two moves the other out of its way.
	if !c.given("max_timeout") {
		c.MaxTimeout = max(c.MaxTimeout, c.Timeout)
	} else if !c.given("timeout") {
		c.Timeout = min(c.Timeout, c.MaxTimeout)
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	return c, nil
}

// AllowForEmulation lengthens the default timeout for an emulated CPU, unless the
// operator has set one.
func (c *Config) AllowForEmulation() {
	if !c.given("timeout") {
		c.Timeout = min(emulatedTimeout, c.MaxTimeout)
	}
}

// Follows checks that c may replace old in a running server. A file that has
// vanished is more likely half-deployed than meant, and without it every caller
// would get the default profile and the default deny list.
func (c *Config) Follows(old *Config) error {
	if c.blank && len(old.lines) > 0 {
		return fmt.Errorf("%s is missing or empty; restore it, or write only `version = %d` in it to drop all its settings", c.Places.File(), Version)
	}
	return nil
}

func (c *Config) given(key string) bool { return c.lines[key] > 0 || slices.Contains(c.flagged, key) }

// anchor makes every path absolute.
func (c *Config) anchor(base string) error {
	var failed error
	fix := func(paths ...*string) {
		for _, path := range paths {
			var err error
			if *path != "" {
				*path, err = absolute(*path, base)
			}
			failed = cmp.Or(failed, err)
		}
	}
	grants := func(folders []string, specs map[string]secrets.Spec) []string {
		folders = slices.Clone(folders)
		for i := range folders {
			fix(&folders[i])
		}
		for name, spec := range specs {
			fix(&spec.File, &spec.Dotenv)
			specs[name] = spec
		}
		return folders
	}
	databases := func(specs map[string]postgres.Spec) {
		for name, spec := range specs {
			fix(&spec.File, &spec.Dotenv)
			specs[name] = spec
		}
	}
	databases(c.Databases)
	fix(&c.OutputDir, &c.CAFile, &c.TLSCert, &c.TLSKey, &c.OIDC.CAFile)
	c.Roots, c.Write = grants(c.Roots, c.Secrets), grants(c.Write, nil)
	servers := func(sections map[string]policy.Server) {
		for name, section := range sections {
			section.Files = grants(section.Files, nil)
			sections[name] = section
		}
	}
	servers(c.Servers)
	for name, profile := range c.Profiles {
		servers(profile.Servers)
		fix(&profile.OutputDir)
		databases(profile.Databases)
		profile.Roots, profile.Write = grants(profile.Roots, profile.Secrets), grants(profile.Write, nil)
		c.Profiles[name] = profile
	}
	return failed
}

// AllProfiles returns the default profile, and then the named ones in the order of
// the file, with what they inherit filled in.
func (c *Config) AllProfiles() []policy.Profile {
	all := []policy.Profile{c.defaultProfile()}
	for _, name := range c.profileNames() {
		profile := c.Profiles[name].Inherit(all[0])
		profile.Name = name
		all = append(all, profile)
	}
	return all
}

func (c *Config) profileNames() []string {
	return slices.SortedFunc(maps.Keys(c.Profiles), func(a, b string) int {
		return cmp.Or(cmp.Compare(c.lines["profiles."+a], c.lines["profiles."+b]), cmp.Compare(a, b))
	})
}

func (c *Config) defaultProfile() policy.Profile {
	specs := map[string]secrets.Spec{}
	maps.Copy(specs, c.Secrets)
	flagged, _ := secrets.ParseFlags(c.Secret) // check has seen to it
	maps.Copy(specs, flagged)
	return policy.Profile{
		Name: policy.DefaultName, Tools: c.Tools, Roots: c.Roots, AllowHost: c.AllowHost, Hosts: c.Hosts, Secrets: specs, Mirror: c.Mirror,
		CodeNetwork: c.CodeNetwork, AskUnlisted: c.AskUnlisted, Trifecta: c.Trifecta, OutputDir: c.OutputDir, Image: c.Image, Databases: c.Databases,
		Timeout: c.Timeout, MaxTimeout: c.MaxTimeout, Memory: c.Memory, MaxNames: c.MaxNames, Limits: c.Limits,
		Servers: c.Servers, Write: c.Write, Writes: c.Writes, Sessions: c.Sessions, MaxJob: c.MaxJob, SessionIdle: c.SessionIdle, SessionLife: c.SessionLife,
	}
}

// OwnFiles lists the server's own files and folders, which no tool may read.
func (c *Config) OwnFiles() []string {
	own := []string{c.Places.Config, c.Places.State, c.Places.Cache, c.TLSKey}
	specs := slices.Collect(maps.Values(c.Secrets))
	for _, profile := range c.Profiles {
		specs = slices.AppendSeq(specs, maps.Values(profile.Secrets))
	}
	for _, profile := range c.AllProfiles() {
		for _, database := range profile.Databases {
			specs = append(specs, database.Source())
		}
	}
	for _, spec := range specs {
		own = append(own, spec.Files()...)
	}
	return own
}

// FileRules is the settings for paths under every root.
func (c *Config) FileRules() roots.Config {
	rules := c.Files
	rules.Windows, _ = winpath.ParseMounts(c.WindowsPath) // check has seen to it
	return rules
}

// Listening is the settings for serving HTTP.
func (c *Config) Listening() listen.Settings {
	return listen.Settings{Addr: c.HTTP, TLSCert: c.TLSCert, TLSKey: c.TLSKey, BehindProxy: c.BehindProxy, PublicURL: c.PublicURL, ServerNames: c.ServerName, AllowOrigins: c.AllowOrigin}
}

// Network is the settings that all profiles' network use shares.
func (c *Config) Network() egress.Config {
	return egress.Config{
		CAFile: c.CAFile, ProxyURL: c.ProxyURL, NoProxy: c.NoProxy, ProxyResolves: c.ProxyResolves,
		UserAgent: c.UserAgent, IgnoreRobots: c.IgnoreRobotsTxt,
	}
}

// Level is the least that is logged.
func (c *Config) Level() slog.Level {
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.LogLevel)) // empty leaves it at info
	return level
}
