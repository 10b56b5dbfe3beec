package secrets

import (
	"cmp"
	"context"
	"fmt"
	"net/textproto"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cofferdam/internal/host/egress/hosts"
)

const (
	// remembered is how many of a secret's values are scrubbed, the current one
	// included: one that was rotated out may be valid for a while yet.
	remembered = 4
	// defaultRefresh spares a secret manager one run for each call.
	defaultRefresh = time.Minute
)

// A Vault holds every secret that the server has been configured with. One that
// a reload removes can no longer be used, but is still scrubbed.
type Vault struct {
	environ []string
	now     func() time.Time

	mu       sync.Mutex
	secrets  []*Secret
	scrubber atomic.Pointer[Scrubber]
}

// NewVault returns an empty vault that reads variables from environ.
func NewVault(environ []string, now func() time.Time) *Vault {
	v := &Vault{environ: environ, now: now}
	v.scrubber.Store(newScrubber())
	return v
}

// A Secret is a value that may go to some hosts, in one header.
type Secret struct {
	Name   string
	Header string
	Hosts  []hosts.Target

	vault *Vault
	spec  Spec
	// noun is what errors call it, and hidden picks the part of a value that is scrubbed.
	noun   string
	hidden func(string) string
	// loading is held while the source is read, so that a command runs once.
	loading chan struct{}
	loaded  time.Time
	current string
	// values are the hidden parts, newest first. Writing takes both loading and the vault's lock.
	values []string
}

// Add returns the secret for a spec. It reads a variable or a file at once, so
// that a missing one stops start-up; a command first runs when it is needed.
func (v *Vault) Add(name string, spec Spec) (*Secret, error) {
	if err := spec.Validate(name); err != nil {
		return nil, err
	}
	targets, err := spec.targets()
	if err != nil {
		return nil, err
	}
	s := v.intern(&Secret{
		Name:    name,
		Header:  textproto.CanonicalMIMEHeaderKey(cmp.Or(spec.Header, "Authorization")),
		Hosts:   targets,
		vault:   v,
		spec:    spec,
		noun:    "secret",
		hidden:  func(value string) string { return value },
		loading: make(chan struct{}, 1),
	})
	if len(spec.Command) == 0 {
		_, err = s.Value(context.Background())
	}
	return s, err
}

// AddLogin returns a database's URL, which goes in no header, and of which only the
// password is scrubbed. It reads nothing yet.
func (v *Vault) AddLogin(name string, source Spec, password func(url string) string) *Secret {
	return v.intern(&Secret{Name: name, vault: v, spec: source, noun: "database", hidden: password, loading: make(chan struct{}, 1)})
}

func (v *Vault) intern(s *Secret) *Secret {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, known := range v.secrets {
		if known.Name == s.Name && reflect.DeepEqual(known.spec, s.spec) {
			return known
		}
	}
	v.secrets = append(v.secrets, s)
	return s
}

// Bears says whether the host is given any secret, on any port and for any
// caller. The host may remember a value from before a restart, so any that has
// not been read yet is read now, for the scrubber's sake.
func (v *Vault) Bears(ctx context.Context, host string) bool {
	var bears bool
	var unread []*Secret
	v.mu.Lock()
	for _, s := range v.secrets {
		if slices.ContainsFunc(s.Hosts, func(t hosts.Target) bool { return t.Host == host }) {
			bears = true
			if len(s.values) == 0 {
				unread = append(unread, s)
			}
		}
	}
	v.mu.Unlock()
	for _, s := range unread {
		_, _ = s.Value(ctx) // the failure is reported to whoever needs the value
	}
	return bears
}

// Scrubber returns the scrubber for the values read so far.
func (v *Vault) Scrubber() *Scrubber { return v.scrubber.Load() }

// Placeholder is what the box sees in place of the value. It has no power of
// its own, so it need not be hard to guess.
func (s *Secret) Placeholder() string { return "cofferdam-" + s.Name + "-placeholder" }

// Value returns the current value. The vault's scrubber knows it by then.
func (s *Secret) Value(ctx context.Context) (string, error) {
	select {
	case s.loading <- struct{}{}:
		defer func() { <-s.loading }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	refresh := cmp.Or(time.Duration(s.spec.Refresh), defaultRefresh)
	if len(s.spec.Command) > 0 && len(s.values) > 0 && s.vault.now().Sub(s.loaded) < refresh {
		return s.current, nil
	}
	value, err := s.spec.read(ctx, s.Name, s.vault.environ)
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", s.noun, s.Name, err)
	}
	s.loaded = s.vault.now()
	if s.current != value {
		s.current = value
		s.vault.remember(s, s.hidden(value))
	}
	return value, nil
}

func (v *Vault) remember(s *Secret, value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s.values = append([]string{value}, s.values[:min(len(s.values), remembered-1)]...)
	var all []string
	for _, each := range v.secrets {
		all = append(all, each.values...)
	}
	v.scrubber.Store(newScrubber(all...))
}
