package auth

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"cofferdam/internal/base/seam"
)

// MetadataPath is where RFC 9728 puts a resource's metadata; the resource's own
// path follows it.
const MetadataPath = "/.well-known/oauth-protected-resource"

// Metadata tells a client how to get a token for a resource (RFC 9728).
type Metadata struct {
	Resource             string   `json:"resource"`
	Name                 string   `json:"resource_name"`
	AuthorizationServers []string `json:"authorization_servers,omitempty"`
	Scopes               []string `json:"scopes_supported,omitempty"`
	BearerMethods        []string `json:"bearer_methods_supported"`
}

// Metadata describes the resource at this URL. Every value comes from the
// config, none from the provider, and a provider whose own metadata is unsafe
// is left out. The built-in issuer is never listed: it has no endpoints.
func (v *Verifier) Metadata(ctx context.Context, resource string) Metadata {
	m := Metadata{Resource: resource, Name: "Cofferdam", Scopes: v.scopesFor(toolScopes()), BearerMethods: []string{"header"}}
	if v.provider != nil && (!v.provider.keys.unsafe(ctx) || seam.Off("issuer-metadata")) {
		m.AuthorizationServers = []string{v.provider.Issuer}
	}
	return m
}

func (v *Verifier) scopesFor(ours []string) []string {
	if v.provider == nil {
		return ours
	}
	return v.provider.scopesFor(ours)
}

// Bearer returns the token in r's one Authorization header, or "". Tokens in
// the URL are not read, since URLs end up in logs.
func Bearer(r *http.Request) string {
	sent := r.Header.Values("Authorization")
	if len(sent) != 1 {
		return ""
	}
	scheme, token, _ := strings.Cut(sent[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// Challenge is the WWW-Authenticate header of a 401, for an error from Verify.
// As RFC 6750 asks, it names no error when no token was sent.
func (v *Verifier) Challenge(err error, metadataURL string) string {
	code, description := "invalid_token", err.Error()
	if refused, ok := errors.AsType[*TokenError](err); ok && refused.Reason == missing {
		code, description = "", ""
	}
	return challenge(code, description, v.scopesFor(toolScopes()), metadataURL)
}

// ScopeChallenge is the WWW-Authenticate header of a 403. It asks for the
// caller's present scopes as well, so that stepping up loses none.
func (v *Verifier) ScopeChallenge(c Caller, needed, metadataURL string) string {
	wanted := slices.DeleteFunc(allScopes(), func(scope string) bool { return scope != needed && !c.Can(scope) })
	for _, scope := range append(slices.Clip(c.Scopes), needed) {
		if isServerScope(scope) && !slices.Contains(wanted, scope) {
			wanted = append(wanted, scope)
		}
	}
	if c.Issuer != builtIn {
		wanted = v.scopesFor(wanted)
	}
	return challenge("insufficient_scope", "the token lacks the scope "+needed, wanted, metadataURL)
}

func challenge(code, description string, scopes []string, metadataURL string) string {
	var params []string
	for _, p := range [][2]string{
		{"error", code}, {"resource_metadata", metadataURL}, {"scope", strings.Join(scopes, " ")}, {"error_description", description},
	} {
		if p[1] != "" {
			params = append(params, p[0]+`="`+p[1]+`"`)
		}
	}
	return "Bearer " + strings.Join(params, ", ")
}
