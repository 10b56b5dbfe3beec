package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/base/winpath"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/state/valkey"
)

// Below these a box cannot start its interpreters, or a call cannot do anything.
// A bare 512 is more likely to be a forgotten unit than a wish.
const (
	leastMemory    = 32 * units.MiB
	leastDisk      = 1 * units.MiB
	leastTimeout   = units.Duration(100 * time.Millisecond)
	leastProcesses = 4
	leastOpenFiles = 16
)

// A checker gathers the faults of a Config, each under the place that it was set.
type checker struct {
	*Config
	faults []error
}

func (c *Config) check() error {
	k := &checker{Config: c}
	if c.Version != Version {
		k.failf("version", "this cofferdam reads version %d, not %d; upgrade it, or write version = %[1]d", Version, c.Version)
	}
	k.oneOf("driver", c.Driver, "auto", "firecracker", "qemu", "qemu-emulated", "gvisor", "process")
	k.oneOf("client_roots", c.ClientRoots, "narrow", "ignore")
	k.oneOf("links", string(c.Links), string(neutralize.Keep), string(neutralize.Defang), string(neutralize.Drop))
	k.oneOf("log_level", c.LogLevel, "debug", "info", "warn", "error")
	for _, name := range c.Compat {
		k.oneOf("compat", name, "fetch", "filesystem")
	}
	if c.Pool != nil {
		atLeast(k, "pool", *c.Pool, 0)
	}
	atLeast(k, "max_running", c.MaxRunning, 0)
	if c.Audit.MaxSize != 0 {
		atLeast(k, "audit.max_size", c.Audit.MaxSize, units.MiB)
	}
	atLeast(k, "audit.rotate_at", c.Audit.RotateAt, 0)
	_, err := secrets.ParseFlags(c.Secret)
	k.fail("secret", err)
	k.fail(k.firstGiven("tls_cert", "tls_key", "http", "public_url", "allow_origin"), c.Listening().Validate())
	if c.State != "" {
		k.fail("state", valkey.CheckURL(c.State))
	}
	if u, err := url.Parse(c.PeerURL); c.PeerURL != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.Trim(u.Path, "/") != "") {
		k.failf("peer_url", "write it like http://10.0.0.5:8765, with no path")
	}
	k.fail("oidc", c.OIDC.Validate())
	k.fail("alerts", c.Alerts.Validate())
	_, err = winpath.ParseMounts(c.WindowsPath)
	k.fail("windows_path", err)
	_, err = roots.NewGuard(c.Files, nil, "/")
	k.fail("files", err)

	all := c.AllProfiles()
	k.profile("", all[0])
	if len(k.faults) > 0 {
		// The other profiles would only repeat what they have inherited.
		return errors.Join(k.faults...)
	}
	for i, profile := range all[1:] {
		k.members(profile, all[1:i+1])
		k.profile("profiles."+profile.Name+".", profile)
	}
	return errors.Join(k.faults...)
}

func (k *checker) profile(in string, p policy.Profile) {
	for _, tool := range p.Tools {
		k.oneOf(in+"tools", tool, append(policy.Tools(), p.ServerScopes()...)...)
	}
	k.servers(in, p)
	if slices.Contains(p.Roots, "") {
		k.failf(in+"roots", "a root is empty, as from an unset variable; name a folder")
	}
	if slices.Contains(p.Write, "") {
		k.failf(in+"write", "a folder is empty, as from an unset variable; name one")
	}
	k.oneOf(in+"writes", string(p.Writes), string(policy.WritesAsk), string(policy.WritesAllow))
	atLeast(k, in+"sessions", p.Sessions, 0)
	if p.MaxJob != 0 {
		atLeast(k, in+"max_job", p.MaxJob, leastTimeout)
	}
	atLeast(k, in+"session_idle", p.SessionIdle, leastTimeout)
	atLeast(k, in+"session_life", p.SessionLife, leastTimeout)
	for _, pattern := range p.AllowHost {
		_, err := hosts.ParsePattern(pattern)
		k.fail(in+"allow_host", err)
	}
	for i, rule := range p.Hosts {
		k.fail(fmt.Sprint(in, "host.", i), rule.Validate())
	}
	for _, name := range slices.Sorted(maps.Keys(p.Secrets)) {
		k.fail(in+"secrets."+name, p.Secrets[name].Validate(name))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Databases)) {
		k.fail(in+"databases."+name, p.Databases[name].Validate(name))
	}
	k.fail(in+"mirror", p.Mirror.Validate())
	k.oneOf(in+"code_network", string(p.CodeNetwork), string(egress.ModeNone), string(egress.ModeAllowlist), string(egress.ModePublic))
	k.oneOf(in+"trifecta", string(p.Trifecta), string(policy.TrifectaAsk), string(policy.TrifectaDeny), string(policy.TrifectaOff))

	switch {
	case p.Timeout > p.MaxTimeout:
		k.failf(in+"timeout", "%v is more than max_timeout, %v; raise that or lower this", p.Timeout, p.MaxTimeout)
	case p.MaxTimeout < leastTimeout && k.given(in+"max_timeout"):
		atLeast(k, in+"max_timeout", p.MaxTimeout, leastTimeout)
	default:
		atLeast(k, in+"timeout", p.Timeout, leastTimeout)
	}
	atLeast(k, in+"memory", p.Memory, leastMemory)
	atLeast(k, in+"max_names", p.MaxNames, 0)
	atLeast(k, in+"limits.disk", p.Limits.Disk, leastDisk)
	atLeast(k, in+"limits.processes", p.Limits.Processes, leastProcesses)
	atLeast(k, in+"limits.open_files", p.Limits.OpenFiles, leastOpenFiles)
	atLeast(k, in+"limits.output", p.Limits.Output, 1)
	atLeast(k, in+"limits.download", p.Limits.Download, 1)
	atLeast(k, in+"limits.calls_per_minute", p.Limits.CallsPerMinute, 1)
	atLeast(k, in+"limits.concurrent", p.Limits.Concurrent, 1)
}

// members checks who a named profile is for.
func (k *checker) members(p policy.Profile, earlier []policy.Profile) {
	key := "profiles." + p.Name
	switch {
	case p.Name == policy.DefaultName:
		k.failf(key, "the default profile is the top level of the file; move these keys there, or give this profile another name")
	case len(p.Subjects)+len(p.Groups) == 0:
		k.failf(key, `this profile is for nobody; add subjects = ["alice"] or groups = ["analysts"]`)
	}
	for _, other := range earlier {
		for _, subject := range p.Subjects {
			if slices.Contains(other.Subjects, subject) && (p.Issuer == other.Issuer || p.Issuer == "" || other.Issuer == "") {
				k.failf(key+".subjects", "%q is in the profile %s too; keep it in one", subject, other.Name)
			}
		}
	}
}

func (k *checker) oneOf(key, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		k.failf(key, "%q is unknown; use %s or %s", value, strings.Join(allowed[:len(allowed)-1], ", "), allowed[len(allowed)-1])
	}
}

func atLeast[T cmp.Ordered](k *checker, key string, value, least T) {
	// A zero that a profile spells out would otherwise be taken for "inherit".
	if k.spellsZero(key) {
		value = *new(T)
	}
	if value < least {
		k.failf(key, "%v is too little; make it at least %v", value, least)
	}
}

func (k *checker) firstGiven(keys ...string) string {
	return keys[max(slices.IndexFunc(keys, k.given), 0)]
}

func (k *checker) failf(key, format string, args ...any) { k.fail(key, fmt.Errorf(format, args...)) }

// fail notes err, if there is one, under the flag or the line that set key.
func (k *checker) fail(key string, err error) {
	if err == nil {
		return
	}
	flag := "--" + strings.NewReplacer("_", "-", "roots", "root").Replace(key)
	switch inFile := k.lineOf(key) > 0 && !slices.Contains(k.flagged, key); {
	case inFile:
		err = fmt.Errorf("%s:%d: %s: %w", k.Places.File(), k.lineOf(key), sectionOf(key), err)
	case slices.Contains(k.flagged, key) && !strings.Contains(err.Error(), "--"):
		err = fmt.Errorf("%s: %w", flag, err)
	}
	k.faults = append(k.faults, err)
}

// sectionOf drops the number that keyLines gives a [[host]] section.
func sectionOf(key string) string {
	if section := strings.TrimRight(key, "0123456789"); strings.HasSuffix(section, "host.") {
		return strings.TrimSuffix(section, ".")
	}
	return key
}

// spellsZero reports whether key is in a named profile, and set to zero there.
func (k *checker) spellsZero(key string) bool {
	for name, profile := range k.Profiles {
		if inner, ok := strings.CutPrefix(key, "profiles."+name+"."); ok && k.lines[key] > 0 {
			value := reflect.ValueOf(profile)
			for part := range strings.SplitSeq(inner, ".") {
				field, found := fieldNamed(value.Type(), part)
				if !found {
					return false
				}
				value = value.FieldByIndex(field.Index)
			}
			return value.IsZero()
		}
	}
	return false
}
