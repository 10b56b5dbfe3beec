// Package secrets holds the values that the broker adds to requests, and finds
// them again in whatever comes back. It trusts the operator's files and
// commands. No error that it returns holds a value.
package secrets

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress/hosts"
)

// A Spec is a [secrets.NAME] section. With no source, the value is the server's
// variable of the same name.
type Spec struct {
	Hosts  []string `toml:"hosts" help:"The exact hosts that get the value: host for port 443, or host:port."`
	Header string   `toml:"header,omitempty" help:"The one header that may carry it (Authorization)."`

	Env     string         `toml:"env,omitempty" help:"The variable that holds it, if not NAME."`
	Dotenv  string         `toml:"dotenv,omitempty" help:"A .env file to take that variable from, read for each call."`
	File    string         `toml:"file,omitempty" help:"A file that holds it, read for each call."`
	Command []string       `toml:"command,omitempty" help:"A program that prints it, with its arguments. No shell is used."`
	Refresh units.Duration `toml:"refresh,omitempty" help:"How long the command's output is reused (1m)."`
}

// ownPrefix starts the server's own variables, one of which is the caller's token.
const ownPrefix = "COFFERDAM_TOKEN"

// ParseFlags turns the values of --secret, each NAME=HOST, into specs. A name
// may be given once for each of its hosts.
func ParseFlags(flags []string) (map[string]Spec, error) {
	specs := map[string]Spec{}
	for i, flag := range flags {
		name, host, _ := strings.Cut(flag, "=")
		// The text is not echoed: a common slip is to type the value in place of the host.
		if _, err := hosts.ParseTarget(host, hosts.HTTPS); err != nil || !validVariable(name) {
			return nil, fmt.Errorf("--secret number %d is not NAME=HOST; name a variable of the server and the host that may receive it, as in --secret API_KEY=api.example.com", i+1)
		}
		specs[name] = Spec{Hosts: append(specs[name].Hosts, host)}
	}
	return specs, nil
}

// Validate checks the spec without reading the value.
func (s Spec) Validate(name string) error {
	if err := s.validate(name); err != nil {
		return fmt.Errorf("secret %s: %w", name, err)
	}
	return nil
}

func (s Spec) validate(name string) error {
	switch err := s.ValidateSource(name); {
	case err != nil:
		return err
	case len(s.Hosts) == 0:
		return errors.New(`it is for no host; add hosts = ["api.example.com"]`)
	case s.Header != "" && !httpguts.ValidHeaderFieldName(s.Header):
		return fmt.Errorf("%q is not a header name; write it like X-Api-Key", s.Header)
	}
	_, err := s.targets()
	return err
}

// ValidateSource checks the name, and where the value comes from.
func (s Spec) ValidateSource(name string) error {
	sources := 0
	for _, set := range []bool{s.Env != "" || s.Dotenv != "", s.File != "", len(s.Command) > 0} {
		if set {
			sources++
		}
	}
	switch {
	case !validVariable(name):
		return errors.New("the name must be that of a variable, like API_KEY")
	case strings.HasPrefix(name, ownPrefix) || strings.HasPrefix(s.Env, ownPrefix):
		return errors.New("the caller's own token is never forwarded; give the host a credential of its own")
	case sources > 1:
		return errors.New("it has more than one source; keep one of env or dotenv, file and command")
	case s.Refresh != 0 && len(s.Command) == 0:
		return errors.New("refresh applies only to a command; remove it, since files are read for each call")
	}
	return nil
}

func (s Spec) targets() ([]hosts.Target, error) {
	targets := make([]hosts.Target, len(s.Hosts))
	for i, host := range s.Hosts {
		var err error
		if targets[i], err = hosts.ParseTarget(host, hosts.HTTPS); err != nil {
			return nil, fmt.Errorf("%w; a secret is for exact hosts, like api.example.com or api.example.com:8443", err)
		}
	}
	return targets, nil
}

// Files returns the files that hold the value, which no tool may read.
func (s Spec) Files() []string {
	return slices.DeleteFunc([]string{s.File, s.Dotenv}, func(path string) bool { return path == "" })
}

func validVariable(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return strings.IndexAny(name, letters) == 0 && strings.Trim(name, letters+"0123456789") == ""
}
