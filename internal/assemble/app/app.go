// Package app puts a server together from a config, for every command that runs
// one. It trusts the config and its Options, and decides nothing about a call.
package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/assemble/health"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/environment"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/review"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/host/writes"
	"cofferdam/server"
	"cofferdam/tools"
	"cofferdam/vmpool"
)

// drainTime is how long calls may go on after SIGTERM. It lets one with the
// usual timeout of 30 seconds finish.
const drainTime = 35 * time.Second

// Options are what a server takes from its surroundings. The zero value takes
// the real ones, and logs nothing.
type Options struct {
	Version string
	Log     *slog.Logger
	// GuestBinary is the cofferdam-guest beside this program, or on PATH, when empty.
	GuestBinary string
	// TokenFile joins the files that no tool may read.
	TokenFile string
	// Listening is the address that HTTP will be served at, if it is known.
	Listening netip.AddrPort

	// Environ is where secrets and proxy settings are looked for.
	Environ []string
	// Resolver and Dialer carry all traffic of the tools and to an OIDC provider.
	// The alert webhook and traces do not use them.
	Resolver egress.Resolver
	Dialer   egress.Dialer
}

// An App is a running server that has yet to be given a transport.
type App struct {
	Server *server.Server
	Issuer *auth.Issuer
	Pool   *vmpool.Pool

	started *config.Config
	inForce atomic.Pointer[config.Config]
	options Options
	network *egress.Egress
	policy  atomic.Pointer[policy.Policy]
	// emulated says that the driver emulates its CPU.
	emulated bool
	state    *State
	verifier *auth.Verifier
	tools    *call.Pipeline

	// life ends at Close, and calls counts those that Call has under way.
	life  context.Context
	end   context.CancelFunc
	calls sync.WaitGroup

	mu   sync.Mutex
	undo []func() error
}

// Start returns as soon as requests can be answered; boxes are made in the
// background. After an error nothing is left running.
func Start(settings *config.Config, options Options) (*App, error) {
	a, err := withPolicy(settings, options)
	if err != nil {
		return nil, err
	}
	if err := a.start(); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// Check finds what Start would in the policy: it reads the secrets and the CAs,
// makes the output folders, and logs a warning for each root that is unusable.
func Check(settings *config.Config, options Options) error {
	_, err := withPolicy(settings, options)
	return err
}

func withPolicy(settings *config.Config, options Options) (_ *App, err error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	a := &App{started: settings, options: options, emulated: driver.Emulates(settings.Driver)}
	a.life, a.end = context.WithCancel(context.Background())
	network := settings.Network()
	network.Environ, network.Resolver, network.Dialer, network.Log = options.Environ, options.Resolver, options.Dialer, options.Log
	if a.network, err = egress.New(network); err != nil {
		return nil, err
	}
	return a, a.enforce(settings)
}

func (a *App) start() (err error) {
	settings, log := a.started, a.options.Log
	if a.verifier, err = a.openAuth(); err != nil {
		return err
	}

	records := settings.Audit
	records.Scrub, records.Log = a.network.Scrub, log
	auditLog, err := audit.Open(settings.Places.State, records)
	if err != nil {
		return err
	}
	a.atClose(auditLog.Close)
	offered := tools.All(settings.Compat)
	watched := telemetry.Config{Alerts: settings.Alerts, Version: a.options.Version, Log: log, Scrub: a.network.Scrub, Pool: a.poolState}
	for _, tool := range offered {
		watched.Tools = append(watched.Tools, tool.Name)
	}
	signals, err := telemetry.New(watched)
	if err != nil {
		return err
	}
	a.atClose(func() error {
		if err := signals.Close(context.Background()); err != nil {
			log.Warn("some alerts or traces were not sent", "error", err)
		}
		return nil
	})
	if err := a.startPool(); err != nil {
		return err
	}

	sharing, journal := a.state.sharing(), writes.Open(settings.Places.State, time.Now, log, auditLog.Finish)
	environments := environment.NewBuilds(environment.NewStore(settings.Places.Cache, time.Now))
	a.atClose(func() error {
		environments.Close()
		return nil
	})
	a.tools, err = call.New(call.Config{
		Environments: environments, Image: a.readyImage,
		Sharing: sharing, StateFlags: settings.StateFlags(),
		Policy: a.policy.Load, Recheck: a.verifier.Recheck, Home: settings.Places.State, State: &a.state.Store,
		Approvals: policy.NewApprovals(a.state.Nonces, a.state.secret, time.Now),
		Egress:    a.network, Boxes: call.PoolOf(a.Pool), Audit: auditLog, Signals: signals, Emulated: a.emulated,
		Installed:  func(name string) string { return a.describeImage(name).Toolbox() },
		HasBrowser: func(name string) bool { return a.describeImage(name).Contents.Has(image.Browser) },
		Hosted:     tools.Hosted,
		Writes:     journal,
		Links:      settings.Links, Log: log, Now: time.Now,
	}, offered)
	if err != nil {
		return err
	}
	a.atClose(func() error {
		a.tools.Close()
		return nil
	})
	refused := func(r server.Refusal) {
		refusal := audit.Refusal{Kind: r.Reason, Reason: r.Detail, Remote: r.Remote, Issuer: r.Issuer, Subject: r.Subject, TokenID: r.TokenID}
		auditLog.Refused(refusal)
		signals.Refused(refusal)
	}
	monitor := health.New(log, health.Home(settings.Places.State),
		health.Check{Problem: "the token keys or revocations cannot be read", Run: a.verifier.Check},
		health.Check{Problem: "the audit log cannot be written", Run: auditLog.Check})
	a.Server = server.New(server.Config{
		Version: a.options.Version, Tools: a.tools, Verifier: a.verifier, Log: log, Drain: drainTime, Metrics: signals.Metrics(),
		Ready: func() error { return cmp.Or(monitor.Ready(), a.poolProblem()) }, Refused: refused, Peers: sharing.Peers, Questions: a.tools.Questions(),
		Review: review.New(review.Config{
			Home: settings.Places.State, Questions: a.tools.Questions(), Audit: auditLog, Writes: journal,
			Kept: a.tools.Kept(), Peers: sharing.Peers, Log: log, Now: time.Now,
		}),
		IgnoreRoots: func() bool { return a.inForce.Load().ClientRoots == "ignore" },
	})
	return nil
}

// poolProblem is nil for a pool that is merely busy, or a balancer would drop it under load.
func (a *App) poolProblem() error {
	if problem := a.Pool.Status().Problem; problem != "" {
		return errors.New(problem)
	}
	return nil
}

func (a *App) openAuth() (*auth.Verifier, error) {
	if err := a.openState(a.options.Log); err != nil {
		return nil, err
	}
	options := auth.Options{Log: a.options.Log}
	if a.options.Dialer != nil {
		options.Dial = a.options.Dialer.DialContext
	}
	return auth.NewVerifier(a.Issuer, a.started.OIDC, options)
}

func (a *App) atClose(undo func() error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.undo = append(a.undo, undo)
}

// Close kills every box and closes the audit log. Stop serving first.
func (a *App) Close() error {
	a.mu.Lock()
	steps := a.undo
	a.undo = nil
	a.end()
	a.mu.Unlock()
	a.calls.Wait()
	var errs []error
	for _, undo := range slices.Backward(steps) {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}
