package auth

import (
	"regexp"
	"strings"
)

const serverPrefix = "server:"

// A server's name begins those of its tools, so it holds only what every client takes there.
var serverName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,31}$`)

// ServerScope is the scope for the tools of a hosted server. No token has one by default.
func ServerScope(name string) string { return serverPrefix + name }

// ServerOf returns the hosted server that a scope is for, if it is for one.
func ServerOf(scope string) (name string, ok bool) {
	name, ok = strings.CutPrefix(scope, serverPrefix)
	if !ok || !serverName.MatchString(name) {
		return "", false
	}
	return name, true
}

func isServerScope(scope string) bool {
	_, ok := ServerOf(scope)
	return ok
}
