// Package app puts a server together from a config, for every command that runs
// one. It trusts the config and its Options, and decides nothing about a call.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/telemetry"
	"cofferdam/server"
	"cofferdam/tools"
	"cofferdam/vmpool"
)

// drainTime is how long calls may go on after SIGTERM. It lets one with the
// default timeout finish.
const drainTime = 35 * time.Second

// Options are what a server takes from its surroundings. The zero value takes
// the real ones, and logs nothing.
type Options struct {
	Version string
	Log     *slog.Logger
	// GuestBinary is the cofferdam-guest beside this program when empty.
	GuestBinary string
	// TokenFile joins the files that no tool may read.
	TokenFile string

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
	inForce *config.Config
	options Options
	network *egress.Egress
	policy  atomic.Pointer[policy.Policy]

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
	a := &App{started: settings, options: options}
	network := settings.Network()
	network.Environ, network.Resolver, network.Dialer, network.Log = options.Environ, options.Resolver, options.Dialer, options.Log
	if a.network, err = egress.New(network); err != nil {
		return nil, err
	}
	return a, a.enforce(settings)
}

func (a *App) start() error {
	settings, log := a.started, a.options.Log
	verifier, err := a.openAuth()
	if err != nil {
		return err
	}

	records := settings.Audit
	records.Scrub, records.Log = a.network.Scrub, log
	auditLog, err := audit.Open(settings.Places.State, records)
	if err != nil {
		return err
	}
	a.atClose(auditLog.Close)
	signals, err := telemetry.New(telemetry.Config{Alerts: settings.Alerts, Version: a.options.Version, Log: log, Scrub: a.network.Scrub, Pool: a.poolState})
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

	a.Server = server.New(server.Config{
		Version: a.options.Version, Verifier: verifier, Log: log, Drain: drainTime, Ready: a.ready, Metrics: signals.Metrics(),
		Tools: tools.New(tools.Config{
			Policy: a.policy.Load, Ledger: new(state.Embedded(settings.Places.State, time.Now)), Recheck: verifier.Recheck, Egress: a.network, Boxes: a.Pool,
			Audit: auditLog, Signals: signals, Extras: a.imageExtras, Links: settings.Links, Compat: settings.Compat, Log: log, Now: time.Now,
		}),
		Refused: func(r server.Refusal) {
			refusal := audit.Refusal{Kind: r.Reason, Reason: r.Detail, Remote: r.Remote, Subject: r.Subject, TokenID: r.TokenID}
			auditLog.Refused(refusal)
			signals.Refused(refusal)
		},
	})
	return nil
}

func (a *App) openAuth() (_ *auth.Verifier, err error) {
	if a.Issuer, err = auth.OpenIssuer(a.started.Places.State, time.Now); err != nil {
		return nil, err
	}
	options := auth.Options{Log: a.options.Log}
	if a.options.Dialer != nil {
		options.Dial = a.options.Dialer.DialContext
	}
	return auth.NewVerifier(a.Issuer, a.started.OIDC, options)
}

func (a *App) startPool() error {
	boxes, err := PoolConfig(a.started, a.options.Log)
	if err != nil {
		return err
	}
	boxes.GuestBinary = cmp.Or(a.options.GuestBinary, boxes.GuestBinary)
	boxes.Progress = func(step string) { a.options.Log.Info("preparing boxes", "step", step) }
	// Waiting would not mend a driver that was named and cannot run here.
	if boxes.Driver != "auto" {
		if err := vmpool.Probe(context.Background(), boxes.Driver, boxes.Cache)[0].Err; err != nil {
			return err
		}
	}
	if a.Pool, err = vmpool.New(boxes); err != nil {
		return err
	}
	a.atClose(func() error {
		// The transport has drained already, so whatever still runs is abandoned.
		now, cancel := context.WithCancel(context.Background())
		cancel()
		return a.Pool.Close(now)
	})
	return nil
}

// PoolConfig is how a server on these settings makes its boxes. It takes the
// cofferdam-guest beside this program.
func PoolConfig(settings *config.Config, log *slog.Logger) (vmpool.Config, error) {
	self, err := os.Executable()
	if err != nil {
		return vmpool.Config{}, fmt.Errorf("cannot find this program, and so cofferdam-guest: %w", err)
	}
	boxes := vmpool.Config{
		Driver: settings.Driver, FirecrackerSnapshots: settings.FirecrackerSnapshots, MaxRunning: settings.MaxRunning,
		Cache: settings.Places.Cache, GuestBinary: filepath.Join(filepath.Dir(self), "cofferdam-guest"), Log: log,
		Default: vmpool.Shape{Image: settings.Image, Memory: int64(settings.Memory), Disk: int64(settings.Limits.Disk)},
	}
	if settings.Pool != nil {
		boxes.Size = cmp.Or(*settings.Pool, vmpool.NoWarmBoxes)
	}
	return boxes, nil
}

func (a *App) ready() error {
	if status := a.Pool.Status(); !status.Ready {
		return errors.New(status.Step)
	}
	return nil
}

func (a *App) poolState() telemetry.PoolState {
	status := a.Pool.Status()
	return telemetry.PoolState{Ready: status.Ready, Warm: status.Warm, Running: status.Running, Queued: status.Queued, BootFailures: status.BootFailures}
}

func (a *App) imageExtras(name string) string {
	store := image.NewStore(a.started.Places.Cache)
	defer store.Close()
	return store.Describe(context.Background(), name).Spec.String()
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
	a.mu.Unlock()
	var errs []error
	for _, undo := range slices.Backward(steps) {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}
