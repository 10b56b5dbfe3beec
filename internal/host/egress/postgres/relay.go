package postgres

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"cofferdam/internal/base/seam"
)

const (
	// maxStartup is the server's own limit on a start-up message.
	maxStartup = 10000
	// patience is how long a client may take over that message.
	patience = 30 * time.Second
	// turnover is how long a connection beyond the cap waits for one that is closing.
	turnover = time.Second

	cancelCode, tlsCode, gssCode = 80877102, 80877103, 80877104
)

// A Refusal is a rule's no. Its text may quote the box or the server.
type Refusal struct { //nolint:errname // It is a decision first, as egress.Denial is.
	Rule, Reason, Cure string
}

func (r *Refusal) Error() string { return r.Reason + "; " + r.Cure }

// A Visit is what came of one connection from the box.
type Visit struct {
	// Name is the box's word, and Database is nil unless that led to one.
	Name           string
	Database       *Database
	Sent, Received int64
	// Err is a *Refusal or a failure. It is not scrubbed.
	Err error
}

// A Relay serves one call's connections. All of its exported fields must be set.
type Relay struct {
	// Find returns a database of the caller's, the same one each time.
	Find func(ctx context.Context, name string) (*Database, error)
	// Entered is told of each login before anything is passed on. An error ends the connection.
	Entered func(*Database) error
	Scrub   func(string) string

	ledger ledger
	mu     sync.Mutex
	shares map[*Database]*share
	// keys are made up, so that the box can cancel only its own statements.
	keys map[string]*pgconn.PgConn
}

// A share is what a call has taken of one database's caps.
type share struct {
	places chan struct{}
	bytes  atomic.Int64
}

// Serve speaks to one client until it leaves or ctx ends. By the time it returns,
// nothing of that client's is running on the server.
func (r *Relay) Serve(ctx context.Context, client net.Conn) Visit {
	var visit Visit
	hello, err := r.greet(ctx, client)
	if hello != nil {
		visit.Name = hello.Parameters["user"]
		err = r.visit(ctx, client, hello, &visit)
	}
	if visit.Err = err; err != nil && !errors.As(err, new(toldError)) {
		r.tell(client, err)
	}
	return visit
}

// A toldError has been passed to the client, or cannot be.
type toldError struct{ error }

func (e toldError) Unwrap() error { return e.error }

// tell gives the client the reason why its connection ends.
func (r *Relay) tell(client net.Conn, why error) {
	code := "08006"
	if errors.As(why, new(*Refusal)) {
		code = "42501"
	}
	text := strings.ReplaceAll(r.scrub(why.Error()), "\x00", "")
	_ = client.SetWriteDeadline(time.Now().Add(time.Second))
	_ = send(client, &pgproto3.ErrorResponse{Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: code, Message: "cofferdam: " + text})
}

func (r *Relay) scrub(text string) string {
	if seam.Off("scrubbing") {
		return text
	}
	return r.Scrub(text)
}

func send(w io.Writer, messages ...pgproto3.Message) (err error) {
	var data []byte
	for _, message := range messages {
		if data, err = message.Encode(data); err != nil {
			return err
		}
	}
	_, err = w.Write(data)
	return err
}

// greet reads up to a start-up message. It returns none if the client wanted no more
// than to cancel, or has left.
func (r *Relay) greet(ctx context.Context, client net.Conn) (*pgproto3.StartupMessage, error) {
	_ = client.SetReadDeadline(time.Now().Add(patience))
	defer func() { _ = client.SetReadDeadline(time.Time{}) }()
	for range 3 { // it may ask for two kinds of encryption first
		var head [8]byte
		if _, err := io.ReadFull(client, head[:]); err != nil {
			return nil, nil //nolint:nilerr // As when a script waits for the port to open.
		}
		size, code := binary.BigEndian.Uint32(head[:]), binary.BigEndian.Uint32(head[4:])
		if size < uint32(len(head)) || size > maxStartup {
			break
		}
		body := make([]byte, size-uint32(len(head)))
		if _, err := io.ReadFull(client, body); err != nil {
			break
		}
		switch code {
		case tlsCode, gssCode:
			_, _ = client.Write([]byte("N")) // the stream never leaves the machine
			continue
		case cancelCode:
			r.cancel(ctx, string(body))
			return nil, nil
		}
		// Any 3.x is read as 3.0, which the client is then told to speak.
		hello := new(pgproto3.StartupMessage)
		if code>>16 != 3 || hello.Decode(append([]byte{0, 3, 0, 0}, body...)) != nil {
			break
		}
		hello.ProtocolVersion = code
		return hello, nil
	}
	return nil, violation("the client's start-up message is malformed")
}

func violation(what string) *Refusal {
	return &Refusal{Rule: "postgres-only", Reason: what, Cure: "only version 3 of PostgreSQL's protocol is relayed"}
}

func (r *Relay) cancel(ctx context.Context, key string) {
	r.mu.Lock()
	conn := r.keys[key]
	r.mu.Unlock()
	if conn != nil {
		ctx, cancel := context.WithTimeout(ctx, stopTime)
		defer cancel()
		_ = conn.CancelRequest(ctx) // the protocol has no answer to it
	}
}

// judgeStartup refuses what it would otherwise have to ignore, since code that believes
// in another database or search path would get wrong results.
func judgeStartup(hello *pgproto3.StartupMessage, name string) error {
	// Clients send these unasked. They are not passed on, and the client is told what holds.
	habits := []string{"application_name", "client_encoding", "datestyle", "extra_float_digits"}
	for key, value := range hello.Parameters {
		switch {
		case key == "user", key == "database" && value == name, slices.Contains(habits, strings.ToLower(key)), value == "":
		case key == "database":
			return &Refusal{Rule: "database " + name, Reason: "code cannot choose another database", Cure: "connect to $" + name + " as it is"}
		default:
			return &Refusal{Rule: "database " + name, Reason: fmt.Sprintf("code cannot choose the start-up option %.64q", key), Cure: "connect to $" + name + " as it is, and then use SET"}
		}
	}
	return nil
}

func (r *Relay) visit(ctx context.Context, client net.Conn, hello *pgproto3.StartupMessage, visit *Visit) error {
	d, err := r.Find(ctx, visit.Name)
	if err != nil {
		return err
	}
	visit.Database = d
	if err := judgeStartup(hello, d.Name); err != nil {
		return err
	}
	taken := r.shareOf(d)
	select {
	case taken.places <- struct{}{}:
		defer func() { <-taken.places }()
	case <-time.After(turnover):
		return d.capped(fmt.Sprintf("one call may hold %d connections", cap(taken.places)), "max_connections")
	}
	conn, err := d.open(ctx, func() error { return r.Entered(d) })
	if err != nil {
		return err
	}
	server, err := conn.Hijack()
	if err != nil {
		return errors.Join(err, conn.Close(ctx))
	}
	defer server.Conn.Close()

	key := &pgproto3.BackendKeyData{ProcessID: server.PID, SecretKey: make([]byte, 4)}
	_, _ = rand.Read(key.SecretKey) // it never fails
	defer r.lend(string(binary.BigEndian.AppendUint32(nil, key.ProcessID))+string(key.SecretKey), conn)()
	var welcome []pgproto3.Message
	if hello.ProtocolVersion != pgproto3.ProtocolVersion30 {
		welcome = append(welcome, &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30})
	}
	welcome = append(welcome, &pgproto3.AuthenticationOk{})
	for name, value := range server.ParameterStatuses {
		welcome = append(welcome, &pgproto3.ParameterStatus{Name: name, Value: value})
	}
	if err := send(client, append(welcome, key, &pgproto3.ReadyForQuery{TxStatus: server.TxStatus})...); err != nil {
		return nil //nolint:nilerr // The client has left.
	}

	l := &link{relay: r, database: d, share: taken, client: client, server: server.Conn}
	err = l.run(ctx)
	visit.Sent, visit.Received = l.sent, l.received
	if !l.hangUp() {
		if failed := d.stop(ctx, conn); failed != nil && err == nil {
			err = fmt.Errorf("a statement may still be running on the server: %w", failed)
		}
	}
	if err != nil {
		return toldError{err}
	}
	return nil
}

func (d *Database) capped(reason, key string) *Refusal {
	return &Refusal{Rule: "database " + d.Name, Reason: reason, Cure: "the operator can raise " + key + " in [databases." + d.Name + "]"}
}

func (r *Relay) shareOf(d *Database) *share {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shares == nil {
		r.shares, r.keys = map[*Database]*share{}, map[string]*pgconn.PgConn{}
	}
	if r.shares[d] == nil {
		r.shares[d] = &share{places: make(chan struct{}, d.Spec.connections())}
	}
	return r.shares[d]
}

func (r *Relay) lend(key string, conn *pgconn.PgConn) (takeBack func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keys[key] = conn
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.keys, key)
	}
}
