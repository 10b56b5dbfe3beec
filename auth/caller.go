// Package auth decides who is calling. It trusts the keys in the home folder
// and those of the configured issuer, and nothing in a request until a
// signature has vouched for it.
package auth

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Caller is who a valid token says is calling. Issuer and Subject together
// are the identity that quotas, approvals and private state are kept under.
type Caller struct {
	Issuer  string
	Subject string
	TokenID string
	Expires time.Time
	Scopes  []string
	Groups  []string

	// Hosts and Roots narrow the caller's profile for one task. Nil leaves the
	// profile as it is; neither can widen it.
	Hosts []string
	Roots []string

	// key is the ID of the key that signed the token, if the token names one.
	key string
}

// The scopes: one for each of the three tools, one for every tool that changes a
// root, one for reading /metrics, and one for answering questions, which is a person's.
const (
	RunCode   = "run_code"
	FetchURL  = "fetch_url"
	ReadFile  = "read_file"
	WriteFile = "write_file"
	Metrics   = "metrics"
	Approve   = "approve"
)

// toolScopes are what a token gets by default. WriteFile must be named.
func toolScopes() []string { return []string{RunCode, FetchURL, ReadFile} }

func allScopes() []string { return append(toolScopes(), WriteFile, Metrics, Approve) }

func checkScopes(scopes []string) error {
	for _, scope := range scopes {
		if !slices.Contains(allScopes(), scope) && !isServerScope(scope) {
			return fmt.Errorf("%q is not a scope; the scopes are %s and server:NAME", scope, strings.Join(allScopes(), ", "))
		}
	}
	return nil
}

// Can reports whether the caller's token carries scope.
func (c Caller) Can(scope string) bool { return slices.Contains(c.Scopes, scope) }

// Identity is a key that is the same for all tokens of one subject at one
// issuer, and for no others. No issuer's name holds a space.
func (c Caller) Identity() string { return c.Issuer + " " + c.Subject }
