package egress_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"cofferdam/internal/assemble/lab/standin"
	"cofferdam/internal/base/units"
	"cofferdam/internal/dev/postgrestest"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/postgres"
	"cofferdam/internal/wire"
)

// A sqlCall is a call with the database SALES, and clients that stand where the box would.
type sqlCall struct {
	*egress.Call
	t       *testing.T
	serving sync.WaitGroup
	private bool
}

func salesRules(t *testing.T, config egress.Config, url string, spec postgres.Spec) (*egress.Egress, *egress.Rules) {
	t.Helper()
	config.Environ = []string{"SALES=" + url, "OTHER=" + url}
	e, err := egress.New(config)
	noSQLError(t, err)
	rules, err := e.Compile(egress.Policy{Databases: map[string]postgres.Spec{"SALES": spec}})
	noSQLError(t, err)
	return e, rules
}

func openSales(t *testing.T, url string, spec postgres.Spec) *sqlCall {
	t.Helper()
	e, rules := salesRules(t, egress.Config{}, url, spec)
	return openSQLCall(t, e, rules)
}

func openSQLCall(t *testing.T, e *egress.Egress, rules *egress.Rules) *sqlCall {
	t.Helper()
	c := &sqlCall{t: t}
	c.Call = e.Open(t.Context(), rules, egress.Hooks{Private: func(string) error { c.private = true; return nil }})
	t.Cleanup(c.end)
	return c
}

func (c *sqlCall) end() {
	c.Close()
	c.serving.Wait()
}

// dial uses a socket, since pipelines count on a buffer.
func (c *sqlCall) dial(_ context.Context, _, address string) (net.Conn, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	guest, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	host, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	c.serving.Go(func() {
		defer host.Close()
		c.Serve(host)
	})
	network, _ := c.Network()
	to := network.Endpoints[0]
	_ = wire.NetRequest{Kind: wire.NetConnect, Type: "tcp", Host: to.Addr().String(), Port: to.Port()}.Send(guest)
	if reply, err := wire.ReadNetReply(bufio.NewReader(guest)); err != nil || !reply.Allowed {
		return nil, errors.New("the broker refused " + address)
	}
	return guest, nil
}

func (c *sqlCall) try(query string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(c.Env()["SALES"] + "?sslmode=disable&" + query)
	noSQLError(c.t, err)
	config.DialFunc = c.dial
	conn, err := pgconn.ConnectConfig(c.t.Context(), config)
	if err == nil {
		c.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	}
	return conn, err
}

func (c *sqlCall) connect() *pgconn.PgConn {
	c.t.Helper()
	conn, err := c.try("")
	noSQLError(c.t, err)
	return conn
}

func (c *sqlCall) statement(text string) audit.Statement {
	c.t.Helper()
	all := c.Statements()
	i := slices.IndexFunc(all, func(s audit.Statement) bool { return s.Text == text })
	if i < 0 {
		c.t.Fatalf("%q is not on record: %.2000v", text, fmt.Sprint(all))
	}
	return all[i]
}

func noSQLError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantSQLError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

func runSQL(t *testing.T, conn *pgconn.PgConn, sql string) error {
	t.Helper()
	return conn.Exec(t.Context(), sql).Close()
}

func TestDatabases(t *testing.T) {
	server := postgrestest.Start(t)
	server.Do(t, `REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE TABLE orders AS SELECT n, 'order ' || n AS note FROM generate_series(1, 1000) n;
		CREATE ROLE reader LOGIN$; GRANT SELECT ON orders TO reader`)
	for name, test := range map[string]func(*testing.T, *postgrestest.Server){
		"statements": statementsAreRelayedAndRecorded, "startup": theBoxChoosesNothing, "roles": mightyRolesAreRefused, "caps": databaseCapsHold,
		"ending": statementsEnd, "password": thePasswordStaysOut, "addresses": databaseAddressesAreChecked,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func statementsAreRelayedAndRecorded(t *testing.T, server *postgrestest.Server) {
	c, ctx := openSales(t, server.URL("reader"), postgres.Spec{}), t.Context()
	conn := c.connect()
	const stacked, prepared, out, in, bad = "SELECT * FROM orders; SELECT 1", "SELECT note FROM orders WHERE n <= $1", "COPY orders TO STDOUT", "COPY mine FROM STDIN", "SELEC"
	noSQLError(t, runSQL(t, conn, stacked))
	_, err := conn.Prepare(ctx, "some", prepared, nil)
	noSQLError(t, err)
	// An error passes over the rest of its batch, which must not shift later answers.
	failing := &pgconn.Batch{}
	failing.ExecParams(bad, nil, nil, nil, nil)
	failing.ExecParams("SELECT 'skipped'", nil, nil, nil, nil)
	wantSQLError(t, conn.ExecBatch(ctx, failing).Close(), "syntax error")
	long := &pgconn.Batch{}
	for range 5000 {
		long.ExecPrepared("some", [][]byte{[]byte("2")}, nil, nil)
	}
	noSQLError(t, conn.ExecBatch(ctx, long).Close())
	var copied bytes.Buffer
	_, err = conn.CopyTo(ctx, &copied, out)
	noSQLError(t, errors.Join(err, runSQL(t, conn, "CREATE TEMP TABLE mine (LIKE orders)")))
	size := int64(copied.Len())
	_, err = conn.CopyFrom(ctx, &copied, in)
	noSQLError(t, err)
	big := strings.Repeat("x", 1<<20)
	if r := conn.ExecParams(ctx, "SELECT $1::text", [][]byte{[]byte(big)}, nil, nil, nil).Read(); r.Err != nil || string(r.Rows[0][0]) != big {
		t.Errorf("a large value came back changed: %v", r.Err)
	}
	c.connect() // the first one's temporary table does not make the role an owner

	for text, want := range map[string][2]int64{stacked: {1, 1001}, prepared: {5000, 10000}, out: {1, 1000}, in: {1, 1000}, "SELECT 'skipped'": {1, 0}} {
		if s := c.statement(text); int64(s.Count) != want[0] || s.Rows != want[1] || s.Error != "" || s.Database != "SALES" {
			t.Errorf("%+v, want count and rows %v", s, want)
		}
	}
	if c.statement(out).BytesReceived < size || c.statement(in).BytesSent < size || c.statement(bad).Error != "42601" {
		t.Errorf("bytes or errors are not on record: %+v", c.Statements())
	}
	for n := range 1100 {
		noSQLError(t, runSQL(t, conn, fmt.Sprintf("SELECT %d /* %s */", n, big[:10000])))
	}
	c.end()
	if record := fmt.Sprint(c.Statements()); len(record) > 600<<10 || c.statement("(others)").Rows < 100 {
		t.Errorf("the record has %d bytes", len(record))
	}
	if d := c.Report().Destinations; !c.private || len(d) != 1 || d[0].Count != 2 || d[0].Address != server.Address || d[0].BytesSent < size {
		t.Errorf("private %v, destinations %+v", c.private, d)
	}
}

func theBoxChoosesNothing(t *testing.T, server *postgrestest.Server) {
	c := openSales(t, server.URL("reader"), postgres.Spec{})
	for query, want := range map[string]string{
		"user=postgres": "choose a user", "dbname=template1": "another database", "options=-c%20role%3Dpostgres": `option "options"`,
		"replication=database": `option "replication"`, "search_path=other": "use SET",
	} {
		_, err := c.try(query)
		wantSQLError(t, err, want)
	}
	conn, err := c.try("application_name=mine&client_encoding=LATIN1&max_protocol_version=3.2")
	noSQLError(t, err)
	if got := conn.ParameterStatus("application_name") + " " + conn.ParameterStatus("client_encoding"); got != "cofferdam UTF8" {
		t.Errorf("the server has %s", got)
	}
	// A hostile frame ends its own connection, and no other.
	hostile := c.connect()
	_, _ = hostile.Conn().Write([]byte("Q\xff\xff\xff\xff"))
	_, err = hostile.ReceiveMessage(t.Context())
	wantSQLError(t, err, "length 4294967295")
	noSQLError(t, runSQL(t, conn, "SELECT 1"))
}

func mightyRolesAreRefused(t *testing.T, server *postgrestest.Server) {
	server.Do(t, `CREATE ROLE clerk; GRANT INSERT ON orders TO clerk; CREATE SEQUENCE numbers; CREATE VIEW recent AS SELECT * FROM orders;
		CREATE FUNCTION wipe() RETURNS void SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM orders'; REVOKE ALL ON FUNCTION wipe FROM PUBLIC`)
	n := 0
	for grant, want := range map[string]string{
		"ALTER ROLE %s SUPERUSER":                                                        "is a superuser",
		"ALTER ROLE %s CREATEROLE":                                                       "can create roles",
		"GRANT pg_execute_server_program TO %s":                                          "pg_execute_server_program",
		"ALTER ROLE %s NOINHERIT; GRANT clerk TO %[1]s":                                  "can change public.orders",
		"GRANT UPDATE (note) ON orders TO %s":                                            "can change public.orders",
		"GRANT DELETE ON recent TO %s":                                                   "can change public.recent",
		"GRANT USAGE ON numbers TO %s":                                                   "can change public.numbers",
		"GRANT CREATE ON SCHEMA public TO %s":                                            "can create in the schema public",
		"GRANT CREATE ON DATABASE postgres TO %s":                                        "can create schemas",
		"GRANT EXECUTE ON FUNCTION wipe TO %s":                                           "can call public.wipe()",
		"GRANT EXECUTE ON FUNCTION lo_export TO %s":                                      "can call lo_export",
		"GRANT pg_monitor, pg_read_all_stats TO %s":                                      "",
		"GRANT SELECT ON ALL TABLES IN SCHEMA public TO %s":                              "",
		"CREATE TABLE own (); ALTER TABLE own OWNER TO %s; REVOKE ALL ON own FROM %[1]s": "owns the table public.own",
	} {
		n++
		role := fmt.Sprint("role", n)
		server.Do(t, fmt.Sprintf("CREATE ROLE %[1]s LOGIN$; ", role)+fmt.Sprintf(grant, role))
		_, err := openSales(t, server.URL(role), postgres.Spec{}).try("")
		if want == "" {
			noSQLError(t, err)
			continue
		}
		wantSQLError(t, err, want, "CREATE ROLE")
	}
	writer := openSales(t, server.URL("postgres"), postgres.Spec{ReadOnly: new(false)}).connect()
	noSQLError(t, runSQL(t, writer, "GRANT CREATE ON SCHEMA public TO PUBLIC"))

	// The SQL in a refusal makes a role that passes, and that cannot write.
	_, err := openSales(t, server.URL("reader"), postgres.Spec{}).try("")
	refusal, _ := errors.AsType[*pgconn.PgError](err)
	_, cure, _ := strings.Cut(refusal.Message, "in the URL: ")
	server.Do(t, strings.Replace(cure, "choose one", server.Password, 1))
	conn := openSales(t, server.URL("cofferdam_reader"), postgres.Spec{}).connect()
	noSQLError(t, runSQL(t, conn, "SELECT * FROM orders"))
	wantSQLError(t, runSQL(t, conn, "COMMIT; SET default_transaction_read_only = off; DROP TABLE orders"), "must be owner")
}

func databaseCapsHold(t *testing.T, server *postgrestest.Server) {
	c := openSales(t, server.URL("reader"), postgres.Spec{MaxConnections: 1, MaxBytes: 100 * units.KiB})
	conn := c.connect()
	_, err := c.try("")
	wantSQLError(t, err, "max_connections")
	noSQLError(t, runSQL(t, conn, "SELECT repeat('x', 60000)"))
	wantSQLError(t, runSQL(t, conn, "SELECT repeat('x', 60000)"), "max_bytes")

	c = openSales(t, server.URL("reader"), postgres.Spec{MaxStatement: units.Duration(300 * time.Millisecond)})
	wantSQLError(t, runSQL(t, c.connect(), "SET statement_timeout = 0; SELECT pg_sleep(600)"), "max_statement")
	c.end()
	awaitSleepers(t, server, "0")
	if denials := c.Report().Denials; len(denials) != 1 {
		t.Errorf("denials: %v", denials)
	}
}

func awaitSleepers(t *testing.T, server *postgrestest.Server, want string) {
	t.Helper()
	for end := time.Now().Add(time.Minute); server.Do(t, "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND usename = 'reader' AND query LIKE '%pg_sleep%'") != want; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("there are never %s statements running", want)
		}
	}
}

func statementsEnd(t *testing.T, server *postgrestest.Server) {
	c := openSales(t, server.URL("reader"), postgres.Spec{})
	conn := c.connect()
	sleeping := conn.Exec(t.Context(), "SELECT pg_sleep(600)")
	awaitSleepers(t, server, "1")
	noSQLError(t, conn.CancelRequest(t.Context()))
	wantSQLError(t, sleeping.Close(), "57014")

	const stubborn = "DO $$ BEGIN FOR i IN 1..5 LOOP BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$"
	sleeping = conn.Exec(t.Context(), stubborn)
	awaitSleepers(t, server, "1")
	c.end()
	awaitSleepers(t, server, "0")
	if sleeping.Close() == nil || c.statement(stubborn).Error != "unfinished" {
		t.Errorf("on record: %+v", c.Statements())
	}
}

func thePasswordStaysOut(t *testing.T, server *postgrestest.Server) {
	server.Do(t, fmt.Sprintf("CREATE FUNCTION blurt(pad int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'it is %%%s', repeat(' ', pad); END $$", server.Password))
	c := openSales(t, server.URL("reader"), postgres.Spec{})
	conn := c.connect()
	for _, pad := range []int{0, 32<<10 - 40, 1 << 20} {
		if err := runSQL(t, conn, fmt.Sprintf("SELECT blurt(%d)", pad)); err == nil || !strings.Contains(err.Error(), "it is") || strings.Contains(err.Error(), server.Password[:6]) {
			t.Errorf("with %d spaces: %.80v", pad, err)
		}
	}
	noSQLError(t, runSQL(t, conn, "SELECT '"+server.Password+"'"))
	if seen := fmt.Sprint(c.Env(), c.Statements()); strings.Contains(seen, server.Password) {
		t.Error(seen)
	}
	_, err := openSales(t, strings.Replace(server.URL("reader"), server.Password, "mistaken", 1), postgres.Spec{}).try("")
	wantSQLError(t, err, "refused the password")
}

func databaseAddressesAreChecked(t *testing.T, server *postgrestest.Server) {
	var network standin.Network
	for name, address := range map[string]string{"example.com": "10.0.0.7", "other.test": "10.0.0.7", "lure.test": "169.254.169.254", "self.test": "127.0.0.1", "gone.test": "10.0.0.8"} {
		network.Name(name, address)
	}
	network.Place("10.0.0.7:5432", &standin.Server{Addr: server.Address})
	for _, c := range []struct {
		place, caFile string
		token         []string
		want          string
	}{
		{place: "example.com/postgres?sslmode=verify-full&channel_binding=require", caFile: server.CAFile},
		{place: "example.com/postgres?sslmode=verify-full&sslrootcert=" + server.CAFile, token: []string{"example.com:5432"}},
		{place: "other.test/postgres?sslmode=verify-ca", caFile: server.CAFile},
		{place: "other.test/postgres?sslmode=verify-ca", want: "--ca-file"},
		{place: "example.com/postgres?sslmode=verify-full", want: "--ca-file"},
		{place: "other.test/postgres?sslmode=verify-full", caFile: server.CAFile, want: "not other.test"},
		{place: "example.com/postgres", token: []string{"other.test:5432"}, want: "minted for other hosts"},
		{place: "example.com/missing", want: "does not exist"},
		{place: "lure.test/postgres", want: "metadata"},
		{place: "169.254.169.254/postgres", want: "metadata"},
		{place: "self.test/postgres", want: "write localhost"},
		{place: "gone.test/postgres", want: "unreachable"},
	} {
		e, rules := salesRules(t, egress.Config{Resolver: &network, Dialer: &network, CAFile: c.caFile}, "postgresql+psycopg2://reader:"+server.Password+"@"+c.place, postgres.Spec{})
		rules, _ = rules.Narrow(c.token)
		if _, err := openSQLCall(t, e, rules).try(""); c.want == "" {
			noSQLError(t, err)
		} else {
			wantSQLError(t, err, c.want)
		}
	}
	if slices.ContainsFunc(network.Dials(), func(address string) bool { return !netip.MustParseAddrPort(address).Addr().IsPrivate() }) {
		t.Errorf("dialled %v", network.Dials())
	}

	e, rules := salesRules(t, egress.Config{}, server.URL("reader"), postgres.Spec{})
	c := openSQLCall(t, e, rules)
	_, _ = c.connect().CopyTo(t.Context(), io.Discard, "COPY orders TO STDOUT")
	c.end()
	used := egress.Used{}.With(c.Used(true))
	narrowed, _ := rules.Narrow([]string{"example.com"})
	moved, _ := e.Compile(egress.Policy{Databases: map[string]postgres.Spec{"SALES": {Env: "OTHER"}}})
	closed, _ := e.Compile(egress.Policy{Databases: map[string]postgres.Spec{"SALES": {}}, Code: egress.ModeNone})
	without, _ := e.Compile(egress.Policy{})
	for i, less := range []*egress.Rules{narrowed, moved, closed, without} {
		if less.Covers(rules) || less.Lacks(used) != "the database SALES" {
			t.Errorf("rules %d keep the database", i)
		}
	}
	writable, _ := e.Compile(egress.Policy{Databases: map[string]postgres.Spec{"SALES": {ReadOnly: new(false)}}})
	if !writable.Covers(rules) || rules.Covers(writable) || writable.Lacks(used) != "" || len(narrowed.Databases()) > 0 {
		t.Error("read_only or the token is misjudged")
	}
}
