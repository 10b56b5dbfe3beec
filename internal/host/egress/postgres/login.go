package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"cofferdam/internal/base/seam"
)

const (
	// loginTime leaves a sleeping serverless database time to wake.
	loginTime = 20 * time.Second
	// maxLoginBytes bounds all that pgconn reads, and so keeps, before the relay takes over.
	maxLoginBytes = 1 << 20
	// stopTime is the longest that a call's end waits for its queries to be ended.
	stopTime = 5 * time.Second
)

// A Database is a grant, with the way to its server.
type Database struct {
	Name string
	Spec Spec
	*Account
	// Dial must work after the call has ended, for that is when queries are stopped.
	Dial func(context.Context) (net.Conn, error)
	// Roots are trusted unless the URL names its own.
	Roots func() *x509.CertPool
}

// Try logs in as a call would, and leaves. Its error is not scrubbed.
func (d *Database) Try(ctx context.Context) error {
	conn, err := d.open(ctx, func() error { return nil })
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

// open returns a connection that may be relayed. Entered is called before anything is
// read from the database.
func (d *Database) open(ctx context.Context, entered func() error) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	conn, err := d.login(ctx)
	if err != nil {
		return nil, d.explain(err)
	}
	if err = entered(); err == nil && !d.Spec.Writable() && !seam.Off("read-only-role") {
		err = d.checkRole(ctx, conn)
	}
	if err == nil {
		err = conn.SyncConn(ctx)
	}
	if err != nil {
		_ = conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

func (d *Database) login(ctx context.Context) (*pgconn.PgConn, error) {
	config := d.config.Copy()
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := d.Dial(ctx)
		if err != nil {
			return nil, &dialError{err}
		}
		return conn, nil
	}
	config.MaxProtocolMessageBodyLen = maxLoginBytes
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(io.LimitReader(r, maxLoginBytes), w)
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "cofferdam")
	if secure := config.TLSConfig; secure != nil && secure.RootCAs == nil && d.Verified() {
		secure.RootCAs = d.Roots()
		if secure.VerifyPeerCertificate != nil { // pgconn's own looks at the config that was copied
			secure.VerifyPeerCertificate, secure.VerifyConnection = nil, verifyChain(secure.RootCAs)
		}
	}
	return pgconn.ConnectConfig(ctx, config)
}

// verifyChain is sslmode=verify-ca, which does not look at the name.
func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}

type dialError struct{ error }

// explain names the cause of a failed login, and its cure.
func (d *Database) explain(err error) error {
	if said, ok := errors.AsType[*pgconn.PgError](err); ok {
		if said.Code == "28P01" {
			return fmt.Errorf("the server refused the password of the role %q; correct it in the URL", d.config.User)
		}
		return fmt.Errorf("the server refused the login: %s", said.Message)
	}
	if failed, ok := errors.AsType[*dialError](err); ok {
		return fmt.Errorf("%s is unreachable: %w; check the URL's host and port", d.Target, failed.error)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not answer in time; check the URL's host and port", d.Target)
	}
	if unknown, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("%w; if a private CA signed it, name that with sslrootcert in the URL, or with --ca-file", unknown)
	}
	return fmt.Errorf("logging in to %s: %w", d.Target, cmp.Or(errors.Unwrap(err), err))
}

// stop ends whatever a connection is running. A server does not notice that its client
// has gone, and a procedure can catch a cancellation, so the process is ended too. Any
// role may do that to its own.
func (d *Database) stop(ctx context.Context, running *pgconn.PgConn) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	cancelled := running.CancelRequest(ctx)
	_ = running.Conn().Close()
	conn, err := d.login(ctx)
	if err == nil {
		defer conn.Close(ctx)
		err = conn.Exec(ctx, fmt.Sprintf("SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity WHERE pid = %d AND usename = session_user", running.PID())).Close()
	}
	if cancelled == nil {
		return nil // behind a pooler, or at the role's limit of connections, that is all there is
	}
	return err
}
