package harness

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/state"
)

// Options say how to start a server. The zero value grants nothing.
type Options struct {
	// Home is a new one when nil.
	Home *Home
	// Config, if set, is written to the home's cofferdam.toml.
	Config string
	// Args follow `serve`. Unless they hold --pool, the pool is 1.
	Args []string
	// Env is added to the server's environment.
	Env []string
	// Token is minted with the defaults when empty.
	Token string
}

// A Server is a running `cofferdam serve`.
type Server struct {
	Home  *Home
	Token string
	PID   int
	// URL is the MCP endpoint, and Base is URL without its path. Both are empty
	// for stdio.
	URL, Base string

	cmd    *exec.Cmd
	stdin  *os.File
	stdout *os.File
	lines  *bufio.Reader
	log    syncBuffer
	exited chan struct{}
}

// Stdio starts a server for one client: either Connect, or Send and Receive.
func Stdio(t testing.TB, o Options) *Server {
	t.Helper()
	s := prepare(t, o)
	if !slices.ContainsFunc(o.Env, func(v string) bool { return strings.HasPrefix(v, "COFFERDAM_TOKEN") }) {
		s.cmd.Env = append(s.cmd.Env, "COFFERDAM_TOKEN="+s.Token)
	}
	in, toServer, err := os.Pipe()
	check(t, err)
	defer in.Close()
	fromServer, out, err := os.Pipe()
	check(t, err)
	defer out.Close()
	s.cmd.Stdin, s.cmd.Stdout = in, out
	s.stdin, s.stdout, s.lines = toServer, fromServer, bufio.NewReader(fromServer)
	t.Cleanup(s.HangUp)
	s.start(t)
	return s
}

// HTTP starts a server on a free loopback port, and returns once it listens.
func HTTP(t testing.TB, o Options) *Server {
	t.Helper()
	o.Args = append([]string{"--http", "127.0.0.1:0"}, o.Args...)
	s := prepare(t, o)
	s.start(t)
	announced := regexp.MustCompile(`"address":"(127\.0\.0\.1:\d+)"`)
	s.await(t, "the server listens", func() bool { return announced.MatchString(s.Log()) })
	s.Base = "http://" + announced.FindStringSubmatch(s.Log())[1]
	s.URL = s.Base + "/mcp"
	return s
}

func prepare(t testing.TB, o Options) *Server {
	t.Helper()
	s := &Server{Home: cmp.Or(o.Home, NewHome(t)), Token: o.Token, exited: make(chan struct{})}
	if o.Config != "" {
		s.Home.WriteConfig(t, o.Config)
	}
	if s.Token == "" {
		s.Token = s.Home.Token(t)
	}
	args := []string{"serve"}
	if !slices.ContainsFunc(o.Args, func(arg string) bool { return strings.HasPrefix(arg, "--pool") }) {
		args = append(args, "--pool", "1")
	}
	s.cmd = s.Home.Command(t, append(args, o.Args...)...)
	s.cmd.Env = append(s.cmd.Env, o.Env...)
	s.cmd.Stderr = &s.log
	return s
}

func (s *Server) start(t testing.TB) {
	t.Helper()
	check(t, s.cmd.Start())
	s.PID = s.cmd.Process.Pid
	go func() {
		// Wait, below, reports the status.
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	t.Cleanup(func() {
		s.Stop(t)
		if t.Failed() {
			log := s.Log()
			t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
}

// await is Eventually, but gives up at once on a server that has exited.
func (s *Server) await(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		select {
		case <-s.exited:
			if !done() {
				t.Fatalf("the server ended (%v) before %s", s.cmd.ProcessState, what)
			}
			return true
		default:
			return done()
		}
	})
}

// WaitReady waits until calls are served and a warm box waits. It needs HTTP.
func (s *Server) WaitReady(t testing.TB) {
	t.Helper()
	issuer, err := auth.OpenIssuer(t.Context(), s.Home.Dir, state.Embedded(s.Home.Dir, time.Now), time.Now)
	check(t, err)
	token, _, err := issuer.Mint(auth.Grant{Subject: "harness", Scopes: []string{auth.Metrics}, TTL: time.Hour, Unlisted: true})
	check(t, err)
	s.await(t, "a warm box waits", func() bool {
		if s.Get(t, "/readyz", "").Status == http.StatusOK && strings.Contains(s.Get(t, "/metrics", token).Body, "\ncofferdam_pool_ready 1\n") {
			return true
		}
		time.Sleep(20 * time.Millisecond) // a scrape is not cheap
		return false
	})
}

// Log is what the server has written to standard error: JSON lines.
func (s *Server) Log() string { return s.log.String() }

// WaitLog waits until the log holds text.
func (s *Server) WaitLog(t testing.TB, text string) {
	t.Helper()
	s.await(t, "the log says "+text, func() bool { return strings.Contains(s.Log(), text) })
}

// Signal signals the server, if it is still running.
func (s *Server) Signal(signal syscall.Signal) { _ = s.cmd.Process.Signal(signal) }

// Wait returns the server's exit code, which is -1 if a signal ended it.
func (s *Server) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-s.exited:
	case <-time.After(Patience):
		s.Signal(syscall.SIGQUIT)
		<-s.exited
		t.Error("the server did not exit")
	}
	return s.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and returns the exit code.
func (s *Server) Stop(t testing.TB) int {
	t.Helper()
	s.Signal(syscall.SIGTERM)
	return s.Wait(t)
}

// HangUp closes both pipes of a stdio server, as the death of its client would.
func (s *Server) HangUp() {
	s.stdin.Close()
	s.stdout.Close()
}

// Send writes one raw line to a stdio server.
func (s *Server) Send(t testing.TB, line string) {
	t.Helper()
	_, err := io.WriteString(s.stdin, line+"\n")
	check(t, err)
}

// Receive reads one raw line from a stdio server.
func (s *Server) Receive(t testing.TB) string {
	t.Helper()
	check(t, s.stdout.SetReadDeadline(time.Now().Add(Patience)))
	line, err := s.lines.ReadString('\n')
	check(t, err)
	return line
}

// A Response is an HTTP response, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Get requests a path, with a token unless that is empty.
func (s *Server) Get(t testing.TB, path, token string) Response {
	t.Helper()
	return do(t, http.MethodGet, s.Base+path, token, "", nil)
}

// Post sends a raw body to /mcp. Headers are names and values in turn.
func (s *Server) Post(t testing.TB, token, body string, headers ...string) Response {
	t.Helper()
	usual := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
	return do(t, http.MethodPost, s.URL, token, body, append(usual, headers...))
}

func do(t testing.TB, method, url, token, body string, headers []string) Response {
	t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	check(t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	resp, err := (&http.Client{Timeout: Patience}).Do(req)
	check(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(t, err)
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: string(data)}
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
