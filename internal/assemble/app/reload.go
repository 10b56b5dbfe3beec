package app

import (
	"cmp"
	"os"
	"reflect"
	"slices"

	"cofferdam/internal/host/config"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
)

// Reload puts a new policy in force, which ends the calls and sessions that hold
// something it no longer grants. If load fails, or its config cannot be used,
// the old policy stays. The log says which. Reloads must not overlap.
func (a *App) Reload(load func() (*config.Config, error)) {
	log := a.options.Log
	settings, err := load()
	if err == nil {
		err = cmp.Or(settings.Follows(a.inForce.Load()), a.fits(settings))
	}
	if err == nil {
		err = a.enforce(settings)
	}
	if err != nil {
		log.Error("refused the new config; the old policy stays", "error", err)
		return
	}
	a.Pool.SetDefault(shapeOf(settings.AllProfiles()[0]))
	if stale := needRestart(a.started, settings); len(stale) > 0 {
		log.Warn("some changed settings take a restart", "settings", stale)
	}
	log.Info("reloaded the policy", "profiles", len(settings.Profiles)+1)
}

// enforce swaps in the policy of settings whole, or not at all.
func (a *App) enforce(settings *config.Config) error {
	if a.emulated {
		settings.AllowForEmulation()
	}
	userHome, _ := os.UserHomeDir() // without one, "~" names nothing
	// The files that the server started with may still be in use, or hold a secret.
	own := slices.Concat(a.started.OwnFiles(), settings.OwnFiles(), []string{a.options.TokenFile})
	slices.Sort(own)
	guard, err := roots.NewGuard(settings.FileRules(), slices.Compact(own), userHome)
	if err != nil {
		return err
	}
	compiled, warnings, err := policy.Compile(settings.AllProfiles(), guard, a.network)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		a.options.Log.Warn("a root cannot be used", "error", warning)
	}
	a.policy.Store(compiled)
	a.inForce.Store(settings)
	return nil
}

// needRestart names what differs between two configs and is not policy.
func needRestart(old, next *config.Config) (names []string) {
	for name, part := range map[string]func(*config.Config) any{
		"driver, pool, max_running": func(c *config.Config) any { return []any{c.Driver, c.Pool, c.MaxRunning} },
		"firecracker_snapshots":     func(c *config.Config) any { return c.FirecrackerSnapshots },
		"HTTP, TLS and origins":     func(c *config.Config) any { return c.Listening() },
		"proxy, CAs and robots.txt": func(c *config.Config) any { return c.Network() },
		"links, compat, log_level":  func(c *config.Config) any { return []any{c.Links, c.Compat, c.LogLevel} },
		"state, peer_url":           func(c *config.Config) any { return []any{c.State, c.PeerURL} },
		"[oidc]":                    func(c *config.Config) any { return c.OIDC },
		"[audit]":                   func(c *config.Config) any { return c.Audit },
		"[alerts]":                  func(c *config.Config) any { return c.Alerts },
	} {
		if !reflect.DeepEqual(part(old), part(next)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
