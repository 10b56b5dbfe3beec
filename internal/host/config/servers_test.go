package config

import (
	"os"
	"strings"
	"testing"
)

func TestAServersSectionChoosesAmongItsProfilesGrants(t *testing.T) {
	const top = "allow_host = ['*', '*.example.com', 'localhost:81']\n[mirror]\nnpm = 'https://mirror.example.com'\n[secrets.KEY]\nhosts = ['a.example.com']\n"
	const section = "[servers.a]\ncommand = ['x']\n"
	for text, want := range map[string]string{
		section + "npm = '@a/b@1.2.3'\nallow_host = ['a.example.com', 'localhost:81']\nsecrets = ['KEY']": "",
		section + "npm = '@a/b@latest'":            "no exact version",
		section + "pip = 'b>=1'":                   "no exact version",
		section + "pip = 'b==1.2'":                 "set pip in [mirror]",
		section + "allow_host = ['example.org']":   "the profile's allow_host",
		section + "allow_host = ['localhost:82']":  "the profile's allow_host",
		section + "allow_host = ['*']":             "name each host",
		section + "secrets = ['OTHER']":            "no secret",
		section + "databases = ['SALES']":          "no database",
		section + "env = { 'A=B' = 'c' }":          "cannot be set",
		section + "[servers.a_b]\ncommand = ['x']": "could not be told",
		"[servers.a]": "no command",
		"[servers.a]\ncommand = ['npx', '-y', 'b']":                                                  "name the package",
		"[servers.'../a']\ncommand = ['x']":                                                          "rename it",
		"[profiles.p]\nsubjects = ['s']\n[profiles.p.servers.a]\ncommand = ['x']\nsecrets = ['KEY']": "[profiles.p.secrets.KEY]",
	} {
		dir := t.TempDir()
		places := Places{Config: dir, State: dir, Cache: dir}
		if err := os.WriteFile(places.File(), []byte(top+text+"\n[profiles.other]\nsubjects = ['o']\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(places, Flags{})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		} else if err == nil && (len(c.AllProfiles()[0].Servers) != 1 || len(c.AllProfiles()[1].Servers) != 0) {
			t.Error("a server must be its own profile's alone")
		}
	}
}
