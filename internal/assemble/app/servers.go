package app

import (
	"context"
	"maps"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/pins"
	"cofferdam/internal/wire"
)

// trustSubject is who a server is started for when the operator looks at its tools.
const trustSubject = "server-trust"

// ListServer starts one hosted server as its profile's callers would get it, and returns its tools.
func ListServer(ctx context.Context, settings *config.Config, options Options, key pins.Key) ([]wire.Tool, error) {
	alone := *settings
	alone.Pool, alone.Profiles = new(0), maps.Clone(settings.Profiles)
	for name, profile := range alone.Profiles {
		if profile.Subjects, profile.Groups, profile.Issuer = nil, nil, ""; name == key.Profile {
			profile.Subjects = []string{trustSubject}
		}
		alone.Profiles[name] = profile
	}
	a, err := Start(&alone, options)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	token, _, err := a.Issuer.Mint(auth.Grant{Subject: trustSubject, Scopes: []string{auth.ServerScope(key.Server)}, TTL: time.Hour, Unlisted: true})
	if err != nil {
		return nil, err
	}
	caller, err := a.verifier.Verify(ctx, token)
	if err != nil {
		return nil, err
	}
	return a.tools.ListServer(ctx, caller, key.Server)
}
