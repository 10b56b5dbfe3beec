package egress

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/wire"
)

// Hooks let the caller's state have a say. They may be called from several
// goroutines at once.
type Hooks struct {
	// Gate decides on a host that the operator did not name, before it is looked
	// up: at each of the guest's lookups, connections and requests, at each hop of
	// a fetch, and during an upload once a private reply has come. Nil allows it.
	// With no Gate, * and the public mode allow, and unlisted hosts are denied.
	Gate func(Visit) *Denial
	// Private is told of the first reply from a private or secret-bearing host,
	// before any of it is passed on. An error withholds the reply.
	Private func(host string) error
	// Ask decides on a request that needs a person's yes. Without it, that is denied.
	Ask func(Pending) *Denial
}

// A Visit is a wish to reach a public host that the operator did not name.
type Visit struct {
	// Host is the name or address, without a port.
	Host string
	// URL is whole. It is empty until there is a request.
	URL string
	// Unlisted says that not even * allows the host, so that it takes approval.
	Unlisted bool
}

// A Call is one tool call's use of the network. Nothing in it is shared with
// another call, connections included.
type Call struct {
	egress *Egress
	rules  *Rules
	hooks  Hooks
	ctx    context.Context
	cancel context.CancelFunc
	record recorder

	databases callDatabases

	// privateMu makes later replies wait until Hooks.Private has returned.
	privateMu   sync.Mutex
	readPrivate atomic.Bool
	// held counts the bytes of request bodies that are on disk.
	held atomic.Int64

	mu        sync.Mutex
	transport *http.Transport
	forwarder *http.Transport
	routes    map[hosts.Target]*route
	dialled   map[hosts.Target]string
	used      map[*rule]*usage
	values    map[*secrets.Secret]string
	// wildNames are those reached through a wildcard.
	wildNames []string
	spools    []io.Closer
}

// Open starts a call's use of the network, which ends with ctx or at Close. It costs
// next to nothing until it is used.
func (e *Egress) Open(ctx context.Context, rules *Rules, hooks Hooks) *Call {
	c := &Call{egress: e, rules: rules, hooks: hooks, record: recorder{scrub: e.Scrub, log: e.config.Log}}
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.openDatabases()
	return c
}

// Close ends every request and frees the bodies of fetched pages. Report still works.
func (c *Call) Close() {
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil {
		c.transport.CloseIdleConnections()
		c.forwarder.CloseIdleConnections()
	}
	for _, spool := range c.spools {
		_ = spool.Close() // the file is unlinked and was only read
	}
	c.spools = nil
}

// Env returns the variables for wire.Run: placeholders and the mirror's URLs.
// Calls share the map, so it must not be changed.
func (c *Call) Env() map[string]string { return c.rules.env }

// Network returns the grant for wire.Run, or nil if code may reach nothing.
func (c *Call) Network() (*wire.Network, error) {
	r := c.rules
	named := slices.ContainsFunc(r.rules, func(each *rule) bool { return each.serves(forCode) })
	if r.mode == ModeNone || (r.mode == ModeAllowlist && !named && len(r.databases) == 0) {
		return nil, nil
	}
	ca, err := c.egress.authority()
	if err != nil {
		return nil, err
	}
	network := &wire.Network{CA: ca.pem, Public: r.mode == ModePublic}
	if len(r.databases) > 0 {
		network.Endpoints = append(network.Endpoints, databasePort)
	}
	for _, each := range r.rules {
		for _, addr := range each.pattern.Fixed() {
			for _, port := range each.pattern.Ports() {
				endpoint := netip.AddrPortFrom(addr, port)
				_, denial := r.reach(forCode, c.granted(hosts.Target{Host: addr.String(), Port: port}))
				if denial == nil && !slices.Contains(network.Endpoints, endpoint) {
					network.Endpoints = append(network.Endpoints, endpoint)
				}
			}
		}
	}
	return network, nil
}

// reach decides on a host and port: by the rules, then the gate, then the cap on
// names. It comes before every lookup, since a lookup can carry data.
func (c *Call) reach(use purpose, t hosts.Target, url string) (allowance, *Denial) {
	g, denial := c.rules.reach(use, t)
	if denial == nil {
		denial = c.consult(g, t, url)
	}
	if denial == nil && (g.open || g.rules[0].pattern.Wild()) {
		denial = c.countName(t)
	}
	return g, denial
}

func (c *Call) consult(g allowance, t hosts.Target, url string) *Denial {
	switch {
	case g.open && c.hooks.Gate != nil:
		denial := c.hooks.Gate(Visit{Host: t.Host, URL: url, Unlisted: g.unlisted})
		if denial != nil && denial.Target == "" {
			named := *denial
			named.Target = t.String()
			return &named
		}
		return denial
	case g.unlisted:
		return deny(t, ruleApproval, "nobody can be asked about this host", "start the server with --allow-host "+t.Pattern())
	}
	return nil
}

func (c *Call) countName(t hosts.Target) *Denial {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.wildNames, t.Host) {
		return nil
	}
	if len(c.wildNames) >= c.rules.maxNames {
		return deny(t, ruleNames, "the call has reached as many names as wildcards allow it", "raise max_names, or start the server with --allow-host "+t.Pattern())
	}
	c.wildNames = append(c.wildNames, t.Host)
	return nil
}

// notePrivate must return before anything from a private host is passed on.
func (c *Call) notePrivate(host string) error {
	c.privateMu.Lock()
	defer c.privateMu.Unlock()
	if !c.readPrivate.Load() && c.hooks.Private != nil {
		if err := c.hooks.Private(host); err != nil {
			return err
		}
	}
	c.readPrivate.Store(true)
	return nil
}
