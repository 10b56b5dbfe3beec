package app

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/cafile"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/peers"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/state/valkey"
)

// A State is what outlives calls, open: the home's own, or that of all replicas.
type State struct {
	state.Store
	Issuer *auth.Issuer
	// secret is nil unless the state is shared.
	secret func(purpose string) ([]byte, error)
	client *valkey.Client
}

// OpenState is for a command that is no server. It must be closed.
func OpenState(ctx context.Context, places config.Places, shared config.Shared) (*State, error) {
	return openState(ctx, shared, valkey.Options{Home: places.State}, "")
}

func openState(ctx context.Context, shared config.Shared, options valkey.Options, peerURL string) (_ *State, err error) {
	s := &State{Store: state.Embedded(options.Home, time.Now)}
	if shared.State != "" {
		if err := s.connect(ctx, shared, options, peerURL); err != nil {
			return nil, err
		}
	}
	if s.Issuer, err = auth.OpenIssuer(ctx, options.Home, s.Store, time.Now); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// connect puts the shared store in the place of the home's.
func (s *State) connect(ctx context.Context, shared config.Shared, options valkey.Options, peerURL string) (err error) {
	if s.secret, err = auth.Secrets(options.Home); err != nil {
		return err
	}
	roots, err := cafile.Load(shared.CAFile)
	if err != nil {
		return err
	}
	options.URL, options.RootCAs, options.Now = shared.State, roots(), time.Now
	options.PeerURL = func() string { return peers.Seal(s.peerSecret(), peerURL) }
	if s.client, err = valkey.Open(ctx, options); err != nil {
		return err
	}
	s.Store = s.client.Store()
	return nil
}

// peerSecret is empty if the keys cannot be read, and then no peer is believed.
func (s *State) peerSecret() []byte {
	secret, _ := s.secret("peers")
	return secret
}

// sharing is empty unless the state is shared.
func (s *State) sharing() questions.Sharing {
	if s.Replicas == nil {
		return questions.Sharing{}
	}
	return questions.Sharing{Secret: s.secret, Peers: peers.New(s.Replicas, s.peerSecret)}
}

// Questions is the operator's way to them, with no server. Answers are written to records.
func (s *State) Questions(places config.Places, records *audit.Log) *questions.Desk {
	return questions.New(questions.Config{
		Sharing: s.sharing(), State: &s.Store, Kept: kept.Open(kept.Config{Home: places.State, Now: time.Now}), Audit: records, Now: time.Now,
	})
}

// Close lets go of a shared store.
func (s *State) Close() {
	if s.client != nil {
		s.client.Close()
	}
}

func (a *App) openState(log *slog.Logger) (err error) {
	settings := a.started
	a.state, err = openState(a.life, config.Shared{State: settings.State, CAFile: settings.CAFile},
		valkey.Options{Home: settings.Places.State, Serves: true, Log: log}, cmp.Or(settings.PeerURL, a.servedURL()))
	if err != nil {
		return err
	}
	a.Issuer = a.state.Issuer
	a.atClose(func() error {
		a.state.Close()
		return nil
	})
	return nil
}

// servedURL is where this server listens. Of all its addresses it takes the one that
// leads to the shared store, which the other replicas can reach too.
func (a *App) servedURL() string {
	address := a.options.Listening
	store, err := url.Parse(a.started.State)
	if !address.IsValid() || a.started.State == "" || err != nil {
		return ""
	}
	if address.Addr().IsUnspecified() {
		route, err := net.DialTimeout("udp", net.JoinHostPort(store.Hostname(), "1"), 5*time.Second) // sends nothing
		if err != nil {
			return ""
		}
		defer route.Close()
		address = netip.AddrPortFrom(route.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), address.Port())
	}
	if a.started.TLSCert != "" {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}
