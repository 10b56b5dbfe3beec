package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const testPassword = "opensesame"

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		"postgres://ada:s%40me@DB.example.com/sales":           "db.example.com:5432 s@me",
		"postgresql+psycopg://ada:s@me@[::1]:6543/sales":       "[::1]:6543 s@me",
		"postgres://localhost/sales?user=ada&password=hunter2": "localhost:5432 hunter2",
	} {
		if a, err := ParseURL(text); err != nil || a.Target.String()+" "+Password(text) != want {
			t.Errorf("%s: %v, %v", text, a, err)
		}
	}
	for _, text := range []string{
		"mysql://ada:hunter2@db/sales", "host=db password=hunter2", "postgres://ada:hunter2@/sales", "postgres://ada:12/hunter2@db/sales",
		"postgres://ada:hunter2#x@db/sales", "postgres://ada:hunter2%@db/sales", "postgres://ada:hunter2@one,two/sales",
		"postgres://ada:hunter2@db/sales?host=/run/postgresql", "postgres://ada:hunter2@db/sales?sslmode=yes", "postgres://ada:hunter2@db/sales?sslrootcert=/missing",
	} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "hunter2") || Password(text) != text {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func encoded(messages ...pgproto3.Message) []byte {
	var data bytes.Buffer
	_ = send(&data, messages...)
	return data.Bytes()
}

// A script is a peer that says its piece, hangs up, and keeps what it is told.
type script struct {
	net.Conn
	says  io.Reader
	heard bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)       { return s.says.Read(p) }
func (s *script) Write(p []byte) (int, error)      { return s.heard.Write(p) }
func (s *script) Close() error                     { return nil }
func (s *script) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (s *script) SetDeadline(time.Time) error      { return nil }
func (s *script) SetReadDeadline(time.Time) error  { return nil }
func (s *script) SetWriteDeadline(time.Time) error { return nil }

func scriptedRelay(t testing.TB, dial func() net.Conn) (*Relay, *Database) {
	t.Helper()
	account, err := ParseURL("postgres://ada:" + testPassword + "@localhost/sales?sslmode=disable")
	if err != nil {
		t.Fatal(err)
	}
	d := &Database{Name: "SALES", Account: account, Dial: func(context.Context) (net.Conn, error) { return dial(), nil }}
	return &Relay{
		Find:    func(context.Context, string) (*Database, error) { return d, nil },
		Entered: func(*Database) error { return nil },
		Scrub:   strings.NewReplacer(testPassword, "REDACTEDRE").Replace,
	}, d
}

// messages calls see with each whole message, and fails at a kind that must not pass.
func messages(t *testing.T, data []byte, kinds string, see func(kind byte, body []byte)) {
	t.Helper()
	for len(data) >= headBytes {
		end := 1 + int(binary.BigEndian.Uint32(data[1:]))
		if strings.IndexByte(kinds, data[0]) < 0 || end < headBytes {
			t.Fatalf("passed on: %.20q", data)
		}
		if end > len(data) {
			return
		}
		see(data[0], data[headBytes:end])
		data = data[end:]
	}
}

// FuzzFrames has both sides say anything after a login.
func FuzzFrames(f *testing.F) {
	ready, done := &pgproto3.ReadyForQuery{TxStatus: 'I'}, &pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")}
	extended := encoded(&pgproto3.Parse{Name: "a", Query: "SELECT $1"}, &pgproto3.Bind{PreparedStatement: "a"}, &pgproto3.Describe{ObjectType: 'P'},
		&pgproto3.Execute{}, &pgproto3.Sync{}, &pgproto3.CopyData{Data: []byte("1\n")}, &pgproto3.CopyDone{}, &pgproto3.Close{ObjectType: 'S', Name: "a"}, &pgproto3.Sync{})
	f.Add(encoded(&pgproto3.Query{String: "SELECT 1"}, &pgproto3.Terminate{}), encoded(&pgproto3.RowDescription{}, &pgproto3.DataRow{}, done, ready))
	f.Add(extended, encoded(&pgproto3.ParseComplete{}, &pgproto3.BindComplete{}, &pgproto3.NoData{}, &pgproto3.CopyInResponse{}, done, &pgproto3.CloseComplete{}, ready))
	f.Add(extended, encoded(&pgproto3.ErrorResponse{Code: "42601", Message: testPassword}, &pgproto3.NoticeResponse{Hint: testPassword}, ready))
	f.Add(encoded(&pgproto3.PasswordMessage{Password: "x"}), encoded(&pgproto3.AuthenticationCleartextPassword{}))
	f.Add([]byte("Q\x00\x00\x00\x03"), []byte("D\xff\xff\xff\xff"))
	f.Add([]byte("C\x00\x00\x00\x04"), []byte("E\x00\x00\x00\x05M"))
	f.Add([]byte("d\x3f\xff\xff\xffcut short"), []byte("C\x00\x00\x00\x04"))
	f.Fuzz(func(t *testing.T, fromClient, fromServer []byte) {
		if len(fromClient) >= maxPending*headBytes {
			t.Skip("the client would wait for answers, which come later here")
		}
		r, d := scriptedRelay(t, nil)
		var toServer, toClient bytes.Buffer
		l := &link{relay: r, database: d, share: r.shareOf(d), tracker: newTracker(r, d, func() {})}
		l.up, l.down = newStream("client", clientKinds, bytes.NewReader(fromClient), &toServer), newStream("server", serverKinds, bytes.NewReader(fromServer), &toClient)
		_, _ = l.carryUp(), l.carryDown()
		_, _ = l.up.to.Flush(), l.down.to.Flush()
		l.tracker.close()

		if !bytes.HasPrefix(fromClient, toServer.Bytes()) || int64(toServer.Len()) > l.sent {
			t.Fatal("the server got what the client did not send, or was not charged for")
		}
		sent := 0
		messages(t, toServer.Bytes(), clientKinds, func(kind byte, _ []byte) { sent += strings.Count("QEF", string(kind)) })
		for _, s := range r.Statements() {
			sent -= s.Count
		}
		if sent > 0 {
			t.Fatalf("%d statements are not on record", sent)
		}
		messages(t, toClient.Bytes(), serverKinds, func(kind byte, body []byte) {
			for field := range bytes.SplitSeq(body, []byte{0}) {
				if (kind == 'E' || kind == 'N') && len(field) > 0 && !bytes.ContainsAny(field[:1], "SVC") && bytes.Contains(field[1:], []byte(testPassword)) {
					t.Fatalf("the password was passed on: %q", body)
				}
			}
		})
	})
}

// FuzzLogins has both sides say anything from the first byte.
func FuzzLogins(f *testing.F) {
	ready := &pgproto3.ReadyForQuery{TxStatus: 'I'}
	hello := encoded(&pgproto3.SSLRequest{}, &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "SALES"}}, &pgproto3.Query{String: "SELECT 1"})
	admitted := encoded(&pgproto3.AuthenticationCleartextPassword{}, &pgproto3.AuthenticationOk{}, ready, &pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, 2)})
	checked := encoded(&pgproto3.CommandComplete{CommandTag: []byte("SELECT 0")}, ready)
	f.Add(hello, bytes.Join([][]byte{admitted, checked}, nil))
	f.Add(hello, bytes.Join([][]byte{admitted, encoded(&pgproto3.DataRow{Values: [][]byte{[]byte(testPassword), nil}}), checked}, nil))
	f.Add(hello, encoded(&pgproto3.ErrorResponse{Severity: "FATAL", Message: testPassword}))
	f.Add(hello, encoded(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{"SCRAM-SHA-256"}}, &pgproto3.AuthenticationSASLContinue{Data: []byte("r=x,s=,i=1")}))
	f.Add(encoded(&pgproto3.CancelRequest{SecretKey: []byte("abcd")}), []byte{})
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"), []byte{})
	f.Fuzz(func(t *testing.T, fromClient, fromServer []byte) {
		client := &script{says: bytes.NewReader(fromClient)}
		r, _ := scriptedRelay(t, func() net.Conn { return &script{says: bytes.NewReader(fromServer)} })
		r.Serve(t.Context(), client)
		messages(t, bytes.TrimLeft(client.heard.Bytes(), "N"), serverKinds+"RKv", func(kind byte, body []byte) {
			if kind == 'R' && !bytes.Equal(body, make([]byte, 4)) || kind == 'E' && bytes.Contains(body, []byte("Mcofferdam: ")) && bytes.Contains(body, []byte(testPassword)) {
				t.Fatalf("the client was sent %c %q", kind, body)
			}
		})
	})
}
