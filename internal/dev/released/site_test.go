//go:build compat

package released

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/dev/valkeytest"
)

// patience allows for a busy machine.
const patience = 3 * time.Minute

// A site is a home with the config that uses every key, and all that it names.
type site struct {
	// maker is the version that the config was written for, and that mints the tokens.
	maker     program
	dir, home string
	web       *httptest.Server
	fill      *strings.Replacer
}

// The proxy answers for openHost with the canary, which is in the credential files too.
const openHost, canary = "found.example.net", "hJ3kQ9vLx2Tz8RbW5mYc"

func newSite(t *testing.T, maker program) *site {
	t.Helper()
	s := &site{maker: maker, dir: t.TempDir(), home: t.TempDir()}
	s.web = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/public/busy":
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		case r.URL.Path == "/public/page" && r.Header.Get("X-Api-Key") == "value-of-the-file":
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprintf(w, "<p>%s with a key</p>", r.UserAgent())
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(s.web.Close)
	// The open web ends at this proxy, so nothing leaves the machine.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.Host != openHost {
			w.WriteHeader(http.StatusNotFound)
		} else {
			fmt.Fprintln(w, canary)
		}
	}))
	t.Cleanup(proxy.Close)
	s.fill = strings.NewReplacer("$DIR", s.dir, "$WEB", s.web.Listener.Addr().String(), "$PROXY", proxy.URL)

	key, err := x509.MarshalPKCS8PrivateKey(s.web.TLS.Certificates[0].PrivateKey)
	check(t, err)
	for name, content := range map[string]string{
		"cert.pem":              string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.web.Certificate().Raw})),
		"key.pem":               string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"secret.txt":            "value-of-the-file",
		"secrets.env":           "KEY=value-of-the-dotenv",
		"project/notes.txt":     notes,
		"project/long.txt":      strings.Repeat("line\n", 5000),
		"project/docs/guide.md": "# Guide\n",
		"project/flag.png":      string(sample.PNG(t, sample.Flag(30, 20))),
		"project/.npmrc":        "excepted\n",
		"project/.env":          "TOKEN=" + canary + "\n",
		"project/data.sqlite":   "rows\n",
	} {
		write(t, filepath.Join(s.dir, name), content)
	}
	config := s.fill.Replace(read(t, "testdata/cofferdam.toml"))
	if maker == first {
		config = regexp.MustCompile(`(?m)^.* # later$`).ReplaceAllString(config, "")
	}
	write(t, s.config(), config)
	return s
}

// sharing has the released keys that testdata/cofferdam.toml leaves out. Nothing here is forwarded.
const sharing = "state = %q\npeer_url = 'https://127.0.0.1:1'\n"

// newSharedSite returns a site that keeps its state in a store.
func newSharedSite(t *testing.T) (*site, *valkeytest.Server) {
	s, store := newSite(t, old), valkeytest.Start(t)
	write(t, s.config(), fmt.Sprintf(sharing, store.URL)+read(t, s.config()))
	return s, store
}

const notes = "first\nlast, at https://example.org/\n"

func (s *site) config() string { return filepath.Join(s.home, "cofferdam.toml") }

func (s *site) token(t *testing.T, flags ...string) string {
	t.Helper()
	return s.maker.run(t, s.home, append([]string{"token", "new"}, flags...)...)
}

// writer returns a token for every tool.
func (s *site) writer(t *testing.T, flags ...string) string {
	t.Helper()
	return s.token(t, append(flags, "--scope=run_code", "--scope=fetch_url", "--scope=read_file", "--scope=write_file")...)
}

func (s *site) revoke(t *testing.T, subject string) {
	t.Helper()
	s.maker.run(t, s.home, "token", "revoke", matches(`(?m)^(\S+) +`+subject+` `, s.maker.run(t, s.home, "token", "list"))[0])
}

// A server is a running `serve --http`.
type server struct {
	base   string
	client *http.Client
	stop   func()
}

func (s *site) serve(t *testing.T, p program, changes ...func(*exec.Cmd)) *server {
	t.Helper()
	if p != current {
		p.exported(t) // which leaves it an image
	}
	log, err := os.CreateTemp(t.TempDir(), "log")
	check(t, err)
	defer log.Close()
	cmd := p.command(s.home, "serve")
	cmd.Stderr = log
	for _, change := range changes {
		change(cmd)
	}
	check(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	stop := sync.OnceFunc(func() {
		cmd.Process.Signal(syscall.SIGTERM)
		if err := <-exited; err != nil {
			t.Errorf("%s ended with %v:\n%s", p.name, err, read(t, log.Name()))
		}
	})
	t.Cleanup(stop)

	announced := regexp.MustCompile(`"address":"(127\.0\.0\.1:\d+)"`)
	for end := time.Now().Add(patience); time.Now().Before(end) && len(exited) == 0; time.Sleep(20 * time.Millisecond) {
		if address := announced.FindStringSubmatch(read(t, log.Name())); address != nil {
			return &server{"https://" + address[1], &http.Client{Transport: s.web.Client().Transport, Timeout: patience}, stop}
		}
	}
	t.Fatalf("%s does not serve", p.name)
	return nil
}

func (s *server) request(t *testing.T, method, path, token, session, body string) *http.Response {
	t.Helper()
	req, err := http.NewRequest(method, s.base+path, strings.NewReader(body))
	check(t, err)
	req.Host = "mcp.example.com"
	req.Header.Set("Origin", "https://app.example.com")
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	if session != "" {
		req.Header.Set("Mcp-Session-Id", session)
	}
	resp, err := s.client.Do(req)
	check(t, err)
	return resp
}

const hello = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"released","version":"1"}}}`

func (s *server) admits(t *testing.T, token string) bool {
	t.Helper()
	resp := s.request(t, http.MethodPost, "/mcp", token, "", hello)
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// rpc makes one request in an MCP session of its own. It returns the HTTP status,
// and leaves result alone if the reply has none.
func (s *server) rpc(t *testing.T, token, method string, params, result any) int {
	t.Helper()
	opened := s.request(t, http.MethodPost, "/mcp", token, "", hello)
	opened.Body.Close()
	message, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	check(t, err)
	resp := s.request(t, http.MethodPost, "/mcp", token, opened.Header.Get("Mcp-Session-Id"), string(message))
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(t, err)
	if at := bytes.LastIndex(body, []byte("\ndata: ")); at >= 0 {
		body = body[at+len("\ndata: "):]
	}
	if resp.StatusCode == http.StatusOK {
		check(t, json.Unmarshal(body, &struct{ Result any }{result}))
	}
	return resp.StatusCode
}

type arguments = map[string]any

type result struct {
	IsError bool
	Content []struct{ Type, Text string }
	Meta    struct {
		Call map[string]any `json:"cofferdam/call"`
	} `json:"_meta"`
}

// outcome is empty if the request never became a call.
func (r result) outcome() string {
	outcome, _ := r.Meta.Call["outcome"].(string)
	return outcome
}

func (r result) id() string {
	id, _ := r.Meta.Call["call_id"].(string)
	return id
}

func (s *server) call(t *testing.T, token, tool string, args arguments) (r result) {
	t.Helper()
	s.rpc(t, token, "tools/call", map[string]any{"name": tool, "arguments": args}, &r)
	return r
}

func (s *server) want(t *testing.T, outcome, token, tool string, args arguments) result {
	t.Helper()
	r := s.call(t, token, tool, args)
	if r.outcome() != outcome {
		t.Errorf("%s %v ends as %q, want %q: %v", tool, args, r.outcome(), outcome, r.Content)
	}
	return r
}

type tool struct {
	Name        string
	Annotations map[string]any
	InputSchema struct {
		Required   []string
		Properties map[string]struct {
			Type, Default any
			Enum          []string
		}
	}
}

func (s *server) tools(t *testing.T, token string) []tool {
	t.Helper()
	var list struct{ Tools []tool }
	s.rpc(t, token, "tools/list", map[string]any{}, &list)
	return list.Tools
}
