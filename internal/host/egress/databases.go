package egress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/postgres"
	"cofferdam/internal/host/egress/secrets"
)

// databasePort is where a box finds all of its databases, each as the user of that name.
// The address is set aside for benchmarks, and is beside those that the guest makes up.
var databasePort = netip.MustParseAddrPort("198.19.127.1:5432")

// A database is a [databases.NAME] section, compiled.
type database struct {
	name string
	spec postgres.Spec
	url  *secrets.Secret
	// target is where the URL led at start-up. It is zero if a command gives the URL.
	target hosts.Target
}

// A UsedDatabase is one that was logged in to.
type UsedDatabase struct {
	Name string `json:"name"`
	// Source is a digest of where its URL came from. Another profile may give the name to another.
	Source string       `json:"source"`
	Target hosts.Target `json:"target"`
}

// A DatabaseUse tells a model of a database.
type DatabaseUse struct {
	Name     string
	Writable bool
}

func (e *Egress) compileDatabase(name string, spec postgres.Spec) (*database, error) {
	if err := spec.Validate(name); err != nil {
		return nil, err
	}
	d := &database{name: name, spec: spec, url: e.vault.AddLogin(name, spec.Source(), postgres.Password)}
	if len(spec.Command) == 0 {
		account, err := d.account(context.Background())
		if err != nil {
			return nil, err
		}
		d.target = account.Target
	}
	return d, nil
}

func (e *Egress) compileDatabases(rules *Rules, specs map[string]postgres.Spec) error {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		d, err := e.compileDatabase(name, specs[name])
		switch {
		case err != nil:
			return err
		case rules.env[name] != "":
			return fmt.Errorf("database %s: a secret or the mirror sets that variable too; give one of them another name", name)
		case rules.mode == ModeNone:
			e.config.Log.Warn("a database grants nothing under code_network none", "database", name, "cure", "use code_network = allowlist, which opens no other host")
			continue
		}
		rules.databases = append(rules.databases, d)
		rules.env[name] = fmt.Sprintf("postgres://%s@%s/%[1]s", name, databasePort)
	}
	return nil
}

func (d *database) account(ctx context.Context) (*postgres.Account, error) {
	url, err := d.url.Value(ctx)
	if err != nil {
		return nil, err
	}
	account, err := postgres.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", d.name, err)
	}
	return account, nil
}

func (d *database) source() string {
	return digestOf(d.spec.Env, d.spec.Dotenv, d.spec.File, d.spec.Command)
}

func (r *Rules) database(name string) *database {
	if i := slices.IndexFunc(r.databases, func(d *database) bool { return d.name == name }); i >= 0 {
		return r.databases[i]
	}
	return nil
}

// Databases lists those that code may use, less any that the token is known to rule out.
func (r *Rules) Databases() (uses []DatabaseUse) {
	for _, d := range r.databases {
		if d.target.Host == "" || r.withinToken(d.target) {
			uses = append(uses, DatabaseUse{d.name, d.spec.Writable()})
		}
	}
	return uses
}

func (r *Rules) coversDatabases(was *Rules) bool {
	return !slices.ContainsFunc(was.databases, func(before *database) bool {
		now := r.database(before.name)
		return now == nil || now.source() != before.source() || !now.spec.Covers(before.spec)
	})
}

func (r *Rules) keepsDatabase(used UsedDatabase) bool {
	d := r.database(used.Name)
	return d != nil && d.source() == used.Source && r.withinToken(used.Target)
}

// callDatabases is a call's use of databases.
type callDatabases struct {
	relay *postgres.Relay

	// finding makes connections that open together share one reading of the URL.
	finding sync.Mutex
	found   map[string]*postgres.Database
	// used is guarded by the recorder's lock.
	used []UsedDatabase
}

func (c *Call) openDatabases() {
	if len(c.rules.databases) > 0 {
		c.databases.found = map[string]*postgres.Database{}
		c.databases.relay = &postgres.Relay{Find: c.findDatabase, Entered: c.enterDatabase, Scrub: c.egress.Scrub}
	}
}

func (c *Call) isDatabasePort(t hosts.Target) bool {
	return c.databases.relay != nil && t.String() == databasePort.String()
}

// serveDatabase relays one connection, and puts it on record.
func (c *Call) serveDatabase(guest net.Conn) {
	visit := c.databases.relay.Serve(c.ctx, guest)
	if visit.Name == "" && visit.Err == nil {
		return
	}
	name := fmt.Sprintf("%.64s", visit.Name)
	entry := audit.Destination{
		Host: databasePort.Addr().String(), Port: int(databasePort.Port()), Method: "SQL", Database: c.record.text(name),
		Decision: audit.Allowed, BytesSent: visit.Sent, BytesReceived: visit.Received,
	}
	if d := visit.Database; d != nil {
		entry.Host, entry.Port, entry.Address, entry.Rule = d.Target.Host, int(d.Target.Port), c.lastDialled(d.Target), "database "+d.Name
	}
	var denial *Denial
	if refusal, ok := errors.AsType[*postgres.Refusal](visit.Err); ok {
		denial = &Denial{Target: "the database " + name, Rule: refusal.Rule, Reason: refusal.Reason, Cure: refusal.Cure}
	} else if visit.Err != nil {
		entry.Reason = c.record.text(visit.Err.Error())
		if visit.Database == nil {
			entry.Decision, entry.Rule = audit.Denied, "database "+entry.Database
		}
	}
	c.record.destination(entry, denial)
}

// findDatabase reads the URL and checks its host, once for the call.
func (c *Call) findDatabase(ctx context.Context, name string) (*postgres.Database, error) {
	d := c.rules.database(name)
	if d == nil {
		return nil, &postgres.Refusal{Rule: ruleDefault, Reason: "code cannot choose a user", Cure: "connect to the URL in $" + c.rules.databases[0].name + " as it is"}
	}
	c.databases.finding.Lock()
	defer c.databases.finding.Unlock()
	if known := c.databases.found[name]; known != nil {
		return known, nil
	}
	account, err := d.account(ctx)
	if err != nil {
		// The cause names the server's files, which are not the caller's business.
		c.egress.config.Log.Error("cannot read a database's URL", "error", err)
		return nil, fmt.Errorf("the server cannot read the URL of the database %s; its log says why", name)
	}
	found, err := c.wayTo(ctx, d, account)
	if denial, ok := errors.AsType[*Denial](err); ok {
		return nil, &postgres.Refusal{Rule: denial.Rule, Reason: denial.Reason, Cure: denial.Cure}
	}
	c.databases.found[name] = found
	return found, err
}

// wayTo gives a database the one dialer. The operator named its host, so that may be on
// the intranet, as a mirror may.
func (c *Call) wayTo(ctx context.Context, d *database, account *postgres.Account) (*postgres.Database, error) {
	t := account.Target
	switch {
	case t.Class() == hosts.Forbidden:
		return nil, denyForbidden(t, "it is at")
	case !c.rules.withinToken(t):
		return nil, deny(t, ruleToken, "the token was minted for other hosts", "use a token that includes "+t.String())
	}
	var w way
	// The proxy variables are for HTTP. Only --proxy-url says that nothing goes direct.
	if c.egress.config.ProxyURL != "" {
		w.proxy = c.egress.proxies.choose("https", t)
	}
	w.route = &route{target: t, addrs: t.Fixed()}
	// Not c.route, whose answers HTTP would then share.
	if w.route.addrs == nil && (w.proxy == nil || !c.egress.config.ProxyResolves) {
		err := c.resolve(ctx, w.route, allowance{intranet: true}, w.proxy != nil)
		if denial, ok := errors.AsType[*Denial](err); ok && denial.Rule == rulePrivate {
			denial.Reason, denial.Cure = "its name resolves to the server's own loopback", "if that is meant, write localhost in the URL"
		}
		if err != nil {
			return nil, err
		}
	}
	var mu sync.Mutex
	dial := func(ctx context.Context) (net.Conn, error) {
		mu.Lock()
		current := w
		mu.Unlock()
		// Statements are stopped after the call's end, so this dial has a life of its own.
		dialler := &Call{egress: c.egress, ctx: ctx}
		conn, err := dialler.dial(current)
		if err != nil {
			return nil, err
		}
		c.noteDialled(t, dialler.lastDialled(t))
		// A cancellation must reach the very server that runs the statement.
		if answered, err := netip.ParseAddrPort(dialler.lastDialled(t)); err == nil {
			mu.Lock()
			defer mu.Unlock()
			w.route = &route{target: t, addrs: []netip.Addr{answered.Addr()}}
		}
		return conn, nil
	}
	return &postgres.Database{Name: d.name, Spec: d.spec, Account: account, Dial: dial, Roots: c.egress.roots}, nil
}

// enterDatabase makes whatever the database says private, and part of the call's origin.
func (c *Call) enterDatabase(d *postgres.Database) error {
	used := UsedDatabase{d.Name, c.rules.database(d.Name).source(), d.Target}
	c.record.mu.Lock()
	if !slices.Contains(c.databases.used, used) {
		c.databases.used = append(c.databases.used, used)
	}
	c.record.mu.Unlock()
	if err := c.notePrivate(d.Target.Host); err != nil {
		c.egress.config.Log.Error("cannot mark a subject", "error", err)
		return errors.New("the server cannot record that private data was read; its log says why")
	}
	return nil
}

// Statements returns the SQL that the call has sent.
func (c *Call) Statements() []audit.Statement {
	if c.databases.relay == nil {
		return nil
	}
	return c.databases.relay.Statements()
}

// TryDatabase logs in as a call would. Exposed says that the way there crosses a network,
// and that the URL does not have the server prove who it is.
func (e *Egress) TryDatabase(ctx context.Context, name string, spec postgres.Spec) (exposed bool, err error) {
	d, err := e.compileDatabase(name, spec)
	if err != nil {
		return false, err
	}
	account, err := d.account(ctx)
	if err != nil {
		return false, err
	}
	c := e.Open(ctx, &Rules{}, Hooks{})
	defer c.Close()
	found, err := c.wayTo(ctx, d, account)
	if err == nil {
		err = found.Try(ctx)
	}
	if err != nil {
		return false, errors.New(e.Scrub(err.Error()))
	}
	return !account.Verified() && !account.Target.Loopback(), nil
}
