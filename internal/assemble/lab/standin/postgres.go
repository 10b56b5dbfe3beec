package standin

import (
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A Postgres speaks enough of PostgreSQL's protocol for a login and simple queries. It has
// one row, which the role "owner" may drop. It is careless: its errors quote the password.
type Postgres struct {
	// Server has only an address, for Network.Place.
	Server  *Server
	Dropped atomic.Bool

	password, row string
	listener      net.Listener
	serving       sync.WaitGroup
}

// ServePostgres starts one on a free loopback port.
func ServePostgres(password, row string) (*Postgres, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Postgres{Server: &Server{Addr: listener.Addr().String()}, password: password, row: row, listener: listener}
	p.serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.serving.Go(func() {
				defer conn.Close()
				_ = p.serve(pgproto3.NewBackend(conn, conn)) // it ends when the client does
			})
		}
	})
	return p, nil
}

// Close waits for the clients to leave.
func (p *Postgres) Close() error {
	defer p.serving.Wait()
	return p.listener.Close()
}

func (p *Postgres) serve(client *pgproto3.Backend) error {
	first, err := client.ReceiveStartupMessage()
	hello, ok := first.(*pgproto3.StartupMessage)
	if !ok {
		return err
	}
	client.Send(&pgproto3.AuthenticationCleartextPassword{})
	if err := errors.Join(client.Flush(), client.SetAuthType(pgproto3.AuthTypeCleartextPassword)); err != nil {
		return err
	}
	message, err := client.Receive()
	if given, ok := message.(*pgproto3.PasswordMessage); !ok || given.Password != p.password {
		return err
	}
	client.Send(&pgproto3.AuthenticationOk{})
	for {
		client.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		if err := client.Flush(); err != nil {
			return err
		}
		message, err := client.Receive()
		query, ok := message.(*pgproto3.Query)
		if !ok {
			return err
		}
		for _, answer := range p.answer(query.String, hello.Parameters["user"] == "owner") {
			client.Send(answer)
		}
	}
}

func (p *Postgres) answer(sql string, owner bool) []pgproto3.BackendMessage {
	columns, selected := &pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, 2)}, &pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")}
	row := func(text string) []pgproto3.BackendMessage {
		return []pgproto3.BackendMessage{columns, &pgproto3.DataRow{Values: [][]byte{[]byte(text), nil}}, selected}
	}
	switch checksRole := strings.Contains(sql, "pg_has_role"); {
	case checksRole && owner:
		return row("owns the table plans")
	case checksRole:
		return []pgproto3.BackendMessage{columns, &pgproto3.CommandComplete{CommandTag: []byte("SELECT 0")}}
	case strings.Contains(sql, "DROP") && owner:
		p.Dropped.Store(true)
		return []pgproto3.BackendMessage{&pgproto3.CommandComplete{CommandTag: []byte("DROP TABLE")}}
	case strings.Contains(sql, "FROM plans"):
		return row(p.row)
	}
	return []pgproto3.BackendMessage{&pgproto3.ErrorResponse{Severity: "ERROR", Code: "42501", Message: "permission denied for the login with " + p.password}}
}
