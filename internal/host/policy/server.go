package policy

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"cofferdam/auth"
)

// AskTool is about one call of a hosted server's tool.
const AskTool AskKind = "tool"

// A Server is a [servers.NAME] section: someone else's MCP server, and all that it gets.
type Server struct {
	NPM       string            `toml:"npm" help:"Its package, at an exact version: name@1.2.3."`
	Pip       string            `toml:"pip" help:"The same from pip: name==1.2. With neither, the command is in the image or among the files."`
	Command   []string          `toml:"command" help:"The program and its arguments. $NAME stands for one of its secrets or databases."`
	Env       map[string]string `toml:"env" help:"Its variables. $NAME is as in command."`
	Files     []string          `toml:"files" help:"Files and folders under the roots, of which it gets a copy in /work."`
	AllowHost []string          `toml:"allow_host" help:"Those of the profile's hosts that it may reach."`
	Secrets   []string          `toml:"secrets" help:"Those of the profile's secrets for which it gets placeholders."`
	Databases []string          `toml:"databases" help:"Those of the profile's databases that it may use."`
	Allow     []string          `toml:"allow" help:"Tools that run unasked, beside those pinned as read-only; \"*\" is all."`
}

// Allows reports whether the section lets a tool run unasked.
func (s Server) Allows(tool string) bool {
	return slices.Contains(s.Allow, tool) || slices.Contains(s.Allow, "*")
}

// ServerScopes lists the scopes of the profile's hosted servers.
func (p *Profile) ServerScopes() (scopes []string) {
	for _, name := range slices.Sorted(maps.Keys(p.Servers)) {
		scopes = append(scopes, auth.ServerScope(name))
	}
	return scopes
}

// ServerOf names the hosted server, of any profile, whose tools are named like this one.
// The config's check sees to it that there is at most one.
func (p *Policy) ServerOf(tool string) (name string, ok bool) {
	for _, profile := range append([]*compiled{p.fallback}, p.named...) {
		for name := range profile.Servers {
			if strings.HasPrefix(tool, name+"_") {
				return name, true
			}
		}
	}
	return "", false
}

// lacksServer reports whether scope is for a server that the profile does not have.
func (g *Grant) lacksServer(scope string) bool {
	name, hosted := auth.ServerOf(scope)
	_, has := g.Servers[name]
	return hosted && !has
}

// changesServer reports whether scope is for a server that g gives on other terms than was.
func (g *Grant) changesServer(was *Grant, scope string) bool {
	name, hosted := auth.ServerOf(scope)
	section := g.Servers[name]
	return hosted && (g.Name != was.Name || !reflect.DeepEqual(section, was.Servers[name]) ||
		len(section.Files) > 0 && g.Withdraws(was, auth.WriteFile, false) != "" && was.Tool(auth.WriteFile).Verdict == Allow)
}
