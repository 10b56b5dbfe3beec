// Package postgrestest runs Debian's PostgreSQL for a test. It listens on loopback, asks
// for passwords by SCRAM, offers TLS, and ends with the test.
package postgrestest

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"cofferdam/internal/dev/valkeytest"
)

// nobody runs the server for root, as which it refuses to run.
const nobody = 65534

// A Server is one such process, with a database named postgres.
type Server struct {
	// Address is like 127.0.0.1:4321. Password is the superuser's, and is meant for every role.
	Address, Password string
	// CAFile vouches for the server as 127.0.0.1 and as example.com.
	CAFile string
	// Programs is the folder that holds psql.
	Programs string
}

// Start makes a new cluster and starts it.
func Start(t testing.TB) *Server {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		t.Fatal("PostgreSQL is missing; `make test` installs it")
	}
	// Not t.TempDir, whose parent lets no other user through.
	dir, err := os.MkdirTemp("/tmp", "cofferdam-postgres-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	port := valkeytest.FreePort(t)
	s := &Server{Address: "127.0.0.1:" + port, Password: rand.Text(), CAFile: dir + "/cert.pem", Programs: filepath.Dir(found[len(found)-1])}

	process := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	certificate, key := testCertificate(t)
	for name, content := range map[string][]byte{"password": []byte(s.Password), "cert.pem": certificate, "key.pem": key} {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	if os.Geteuid() == 0 {
		process.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		for _, name := range []string{".", "password", "cert.pem", "key.pem"} {
			must(t, os.Chown(filepath.Join(dir, name), nobody, nobody))
		}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(s.Programs, name), append([]string{"-D", dir + "/data"}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"LC_ALL=C"}, process
		return cmd
	}
	if out, err := command("initdb", "--no-sync", "-U", "postgres", "-E", "UTF8", "-A", "scram-sha-256", "--pwfile", "password").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	server := command("postgres", "-F", "-h", "127.0.0.1", "-p", port, "-k", "", "--ssl=on", "--ssl_cert_file="+s.CAFile, "--ssl_key_file="+dir+"/key.pem",
		"--autovacuum=off", "--dynamic_shared_memory_type=mmap")
	must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Signal(syscall.SIGQUIT), server.Wait() })
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		conn, err := pgconn.Connect(t.Context(), s.URL("postgres"))
		if err == nil {
			must(t, conn.Close(t.Context()))
			return s
		}
		if time.Now().After(deadline) {
			t.Fatal("PostgreSQL did not start: ", err)
		}
	}
}

// testCertificate borrows the one that httptest serves with.
func testCertificate(t testing.TB) (certificate, key []byte) {
	t.Helper()
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	der, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// URL is that of a role, with the password in it.
func (s *Server) URL(role string) string {
	return "postgres://" + role + ":" + s.Password + "@" + s.Address + "/postgres"
}

// Do runs SQL as the superuser, and returns the first value of the last result, if any.
// LOGIN$ stands for the options of a role that logs in with Password.
func (s *Server) Do(t testing.TB, sql string) string {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	conn, err := pgconn.Connect(ctx, s.URL("postgres")+"?sslmode=disable")
	must(t, err)
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, strings.ReplaceAll(sql, "LOGIN$", "LOGIN PASSWORD '"+s.Password+"'")).ReadAll()
	must(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
