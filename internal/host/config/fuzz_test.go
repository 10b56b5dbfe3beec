package config

import (
	"os"
	"strings"
	"testing"
)

// FuzzLoad holds that any file is either refused in words, or gives limits that
// a server can run under.
func FuzzLoad(f *testing.F) {
	example, err := os.ReadFile("example.toml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(example))
	for _, seed := range []string{
		"version = 1\ntimeout = \"1d2h\"\nmemory = \"1.5GiB\"\nroots = [\"~/a\"]\nallow_host = [\"*.a.test:8443\"]",
		"[limits]\ndisk = \"1GB\"\nprocesses = 5\n[audit]\nkeep = \"7d\"\nmax_size = \"1MiB\"\nrotate_at = 100\nsync = \"always\"",
		"[oidc]\nissuer = \"https://a.test\"\naudience = \"a\"\nleeway = \"1m\"\nscopes = { a = [\"run_code\"] }\nadvertise = [\"b\"]",
		"[profiles.a]\nsubjects = [\"b\"]\ntimeout = \"1s\"\nlimits.disk = \"9MiB\"\n[[profiles.a.host]]\npattern = \"a.test\"",
		"[secrets.A]\nhosts = [\"a.test\"]\n[alerts]\nwebhook = \"https://a.test\"\nkinds = [\"dns\"]\n[files]\ndeny = [\"**/{a,b}\"]",
		"[audit]\nmax_size = -1", "[audit]\nrotate_at = \"NaN B\"", "[audit]\nKeep = 90", "[Audit]\nkeep = 90", "[audit]\nkeep = 1.5",
	} {
		f.Add(seed)
	}
	home := f.TempDir()
	places := Places{Config: home, State: home, Cache: home}
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(places.File(), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(places, Flags{})
		if err != nil {
			if said := err.Error(); said == "" || strings.Contains(said, "%!") && !strings.Contains(text, "%") {
				t.Errorf("refused with %q", said)
			}
			return
		}
		if c.Audit.Keep < 0 || c.Audit.Keep == 90 || c.Audit.MaxSize < 0 || c.Audit.RotateAt < 0 || c.OIDC.Leeway < 0 {
			t.Errorf("accepted %+v and %+v", c.Audit, c.OIDC)
		}
		for _, p := range c.AllProfiles() {
			if p.Timeout <= 0 || p.Timeout > p.MaxTimeout || p.Memory <= 0 || p.Limits.Disk <= 0 || p.Limits.Processes <= 0 {
				t.Errorf("accepted the profile %+v", p)
			}
		}
	})
}
