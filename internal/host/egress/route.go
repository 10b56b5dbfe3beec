package egress

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/egress/hosts"
)

// A route is a target's checked addresses. Nothing else is ever dialled, so a
// name that later resolves differently gains nothing.
type route struct {
	target hosts.Target
	// addrs is empty when the proxy resolves the name.
	addrs   []netip.Addr
	private bool
}

// route resolves a granted target, once for the call, and checks every address.
func (c *Call) route(ctx context.Context, t hosts.Target, g allowance, proxied bool) (*route, error) {
	r := &route{target: t, addrs: t.Fixed(), private: t.Class() != hosts.Public}
	if r.addrs != nil {
		return r, nil
	}
	if proxied && c.egress.config.ProxyResolves {
		r.private = g.intranet || len(g.ranges) > 0
		return r, nil
	}
	c.mu.Lock()
	known := c.routes[t]
	c.mu.Unlock()
	if known != nil {
		return known, nil
	}
	if err := c.resolve(ctx, r, g, proxied); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.routes == nil {
		c.routes = map[hosts.Target]*route{}
	}
	c.routes[t] = r
	return r, nil
}

// forget makes the next request for the target resolve it afresh.
func (c *Call) forget(t hosts.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.routes, t)
}

func (c *Call) resolve(ctx context.Context, r *route, g allowance, proxied bool) error {
	t := r.target
	addrs, err := c.egress.config.Resolver.LookupNetIP(ctx, "ip", t.Host)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case (err != nil || len(addrs) == 0) && proxied:
		return fmt.Errorf("%s does not resolve on the server; if only the proxy can resolve names, set proxy_resolves = true in the config", t.Host)
	case err != nil || len(addrs) == 0:
		// The resolver's own error would show the name server's address.
		return fmt.Errorf("%s does not resolve; check the spelling, and the server's DNS", t.Host)
	}
	for _, addr := range addrs {
		// Go's resolver gives IPv4 in mapped form. What is dialled is what is checked.
		addr = addr.Unmap()
		switch class := hosts.ClassOf(addr); {
		case class == hosts.Forbidden && !seam.Off("forbidden-address"):
			return denyForbidden(t, "it resolves to")
		case class == hosts.Private && !g.admits(addr) && !seam.Off("private-address"):
			return deny(t, rulePrivate, "it resolves to a private address",
				fmt.Sprintf("if it is an intranet host, start the server with --allow-host %s=RANGE, where RANGE is like 10.0.0.0/8", t.Pattern()))
		case class == hosts.Private:
			r.private = true
		}
		r.addrs = append(r.addrs, addr)
	}
	// IPv4 goes first, since broken IPv6 is the commoner fault.
	slices.SortStableFunc(r.addrs, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return nil
}

// addresses returns what to dial, or to ask the proxy for.
func (r *route) addresses() []string {
	if len(r.addrs) == 0 {
		return []string{r.target.String()}
	}
	addresses := make([]string, len(r.addrs))
	for i, addr := range r.addrs {
		addresses[i] = netip.AddrPortFrom(addr, r.target.Port).String()
	}
	return addresses
}
