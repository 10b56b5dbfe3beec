package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"cofferdam/auth"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/policy"
)

var (
	exactNPM     = regexp.MustCompile(`^(@\w[\w.-]*/)?\w[\w.-]*@\d+\.\d+\.\d+([-+][\w.+-]+)?$`)
	exactPip     = regexp.MustCompile(`^\w[\w.-]*(\[[\w.,-]+\])?==\d[\w.!+]*$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// servers checks a profile's [servers.NAME] sections.
func (k *checker) servers(in string, p policy.Profile) {
	for _, name := range slices.Sorted(maps.Keys(p.Servers)) {
		key, s := in+"servers."+name, p.Servers[name]
		k.serverName(key, name)
		switch {
		case s.NPM != "" && s.Pip != "":
			k.failf(key, "it has both npm and pip; keep one")
		case s.NPM != "" && !exactNPM.MatchString(s.NPM):
			k.failf(key+".npm", "%q has no exact version; write it like @scope/name@1.2.3", s.NPM)
		case s.Pip != "" && !exactPip.MatchString(s.Pip):
			k.failf(key+".pip", "%q has no exact version; write it like name==1.2", s.Pip)
		case s.NPM != "" && p.Mirror.NPM == "":
			k.failf(key+".npm", "a package comes from the mirror; set npm in [%smirror]", in)
		case s.Pip != "" && p.Mirror.Pip == "":
			k.failf(key+".pip", "a package comes from the mirror; set pip in [%smirror]", in)
		}
		switch {
		case len(s.Command) == 0 || s.Command[0] == "":
			k.failf(key, `it has no command; add one, like command = ["mcp-server-memory"]`)
		case slices.Contains([]string{"npx", "uvx", "docker"}, s.Command[0]) && s.NPM == "":
			k.failf(key+".command", "%s cannot download in a box; name the package in npm or pip, and its own program here", s.Command[0])
		}
		for variable, value := range s.Env {
			if !variableName.MatchString(variable) || strings.Contains(value, "\x00") {
				k.failf(key+".env", "%q cannot be set; a variable's name has only letters, digits and _", variable)
			}
		}
		if slices.Contains(s.Files, "") {
			k.failf(key+".files", "a path is empty; name a file or folder under the roots")
		}
		for _, pattern := range s.AllowHost {
			k.serverHost(key+".allow_host", pattern, p)
		}
		for _, secret := range s.Secrets {
			if _, has := p.Secrets[secret]; !has {
				k.failf(key+".secrets", "the profile has no secret %q; add [%ssecrets.%s]", secret, in, secret)
			}
		}
		for _, database := range s.Databases {
			if _, has := p.Databases[database]; !has {
				k.failf(key+".databases", "the profile has no database %q; add [%sdatabases.%s]", database, in, database)
			}
		}
	}
}

func (k *checker) serverName(key, name string) {
	if _, ok := auth.ServerOf(auth.ServerScope(name)); !ok {
		k.failf(key, "a server's name has up to 32 letters, digits, - and _, and begins with a letter; rename it")
	}
	for _, profile := range k.AllProfiles() {
		for other := range profile.Servers {
			if strings.HasPrefix(name, other+"_") {
				k.failf(key, "its tools could not be told from those of the server %s; write - in place of _", other)
				return
			}
		}
	}
}

func (k *checker) serverHost(key, text string, p policy.Profile) {
	wanted, err := hosts.ParsePattern(text)
	if err != nil {
		k.fail(key, err)
		return
	}
	granted := slices.Clone(p.AllowHost)
	for _, rule := range p.Hosts {
		granted = append(granted, rule.Pattern)
	}
	if wanted.Open() {
		k.failf(key, "a hosted server cannot have the open web; name each host")
	} else if !slices.ContainsFunc(granted, func(text string) bool {
		pattern, err := hosts.ParsePattern(text)
		return err == nil && !pattern.Open() && pattern.Overlaps(wanted)
	}) {
		k.failf(key, "a server chooses among the hosts that its profile names; add %q to the profile's allow_host too", text)
	}
}
