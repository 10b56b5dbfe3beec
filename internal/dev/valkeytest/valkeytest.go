// Package valkeytest runs a real Valkey for a test, or Redis where that is all there
// is. It listens on loopback, and ends with the test.
package valkeytest

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Server is one such process.
type Server struct {
	// URL has the password in it.
	URL string

	t                  testing.TB
	dir, port, address string
	password           string
	settings           []string
	cmd                *exec.Cmd
}

// FreePort returns a loopback port that nothing had a moment ago.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// Start starts a server with the persistence that the docs ask for, and further
// settings such as "--maxmemory", "1gb".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	return start(t, rand.Text(), settings)
}

func start(t testing.TB, password string, settings []string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir(), port: FreePort(t), password: password, settings: settings}
	s.address = "127.0.0.1:" + s.port
	s.URL = "valkey://:" + s.password + "@" + s.address
	s.Restart()
	t.Cleanup(func() { s.Kill() })
	return s
}

// Restart kills the server if it runs, and starts it on the same files.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	program, err := exec.LookPath("valkey-server")
	if err != nil {
		program = "redis-server"
	}
	s.cmd = exec.Command(program, append([]string{
		"--bind", "127.0.0.1", "--port", s.port, "--requirepass", s.password, "--dir", s.dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "always",
	}, s.settings...)...)
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := s.cmd.Start(); err != nil {
		s.t.Fatalf("%v; `make test` installs valkey-server or redis-server", err)
	}
	for deadline := time.Now().Add(time.Minute); s.Do("PING") != "+PONG"; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal(program, " did not start")
		}
	}
}

// Kill ends the server as a crash would, and returns the CPU time that it used.
func (s *Server) Kill() (used time.Duration) {
	if s.cmd != nil && s.cmd.Process != nil {
		_, _ = s.cmd.Process.Kill(), s.cmd.Wait() // it was killed
		used = s.cmd.ProcessState.UserTime() + s.cmd.ProcessState.SystemTime()
		s.cmd = nil
	}
	return used
}

// Signal stops or continues the server, for one.
func (s *Server) Signal(signal os.Signal) { _ = s.cmd.Process.Signal(signal) }

// Dir is where the server keeps its files.
func (s *Server) Dir() string { return s.dir }

// Send signs in on a new connection and sends one command. The lines are its answer.
func (s *Server) Send(command string) (net.Conn, *bufio.Scanner, error) {
	conn, err := net.Dial("tcp", s.address)
	if err != nil {
		return nil, nil, err
	}
	fmt.Fprintf(conn, "AUTH %s\r\n%s\r\n", s.password, command)
	lines := bufio.NewScanner(conn)
	if !lines.Scan() || lines.Text() != "+OK" {
		conn.Close()
		return nil, nil, fmt.Errorf("AUTH answered %q", lines.Text())
	}
	return conn, lines, nil
}

// Do sends one command, and returns the first line of the answer, or nothing.
func (s *Server) Do(command string) string {
	conn, lines, err := s.Send(command)
	if err != nil {
		return ""
	}
	defer conn.Close()
	lines.Scan()
	return strings.TrimSpace(lines.Text())
}
