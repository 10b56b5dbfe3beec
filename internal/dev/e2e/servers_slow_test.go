//go:build slow

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/box/proctree"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/dev/postgrestest"
	"cofferdam/tools"
)

const madeUpGitHubKey = "made-up-key-for-the-stand-in"

func referencePackage(name string) string {
	versions := map[string]string{"memory": "2026.8.31", "everything": "2026.8.31", "postgres": "0.6.2", "github": "2025.4.8"}
	return "@modelcontextprotocol/server-" + name + "@" + versions[name]
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// npmMirror is the [mirror] of the registry that this machine's npm uses.
func npmMirror(t testing.TB) (section, host string) {
	out, err := exec.Command("npm", "config", "get", "registry").Output()
	succeed(t, err)
	registry, err := url.Parse(strings.TrimSpace(string(out)))
	succeed(t, err)
	return fmt.Sprintf("[mirror]\nnpm = %q\ncode = false\n", registry), registry.Hostname()
}

// directly installs a reference server on the host, and connects to it.
func directly(t testing.TB, name string, env []string, args ...string) *client.Client {
	dir := t.TempDir()
	if out, err := exec.Command("npm", "install", "--ignore-scripts", "--no-audit", "--prefer-offline", "--prefix", dir, referencePackage(name)).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "node_modules/.bin/mcp-server-"+name), args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}, env...)
	stdin, err := cmd.StdinPipe()
	succeed(t, err)
	stdout, err := cmd.StdoutPipe()
	succeed(t, err)
	succeed(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	c := client.NewClient(transport.NewIO(stdout, stdin, io.NopCloser(strings.NewReader(""))))
	succeed(t, c.Start(t.Context()))
	_, err = c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: harness.Legacy, ClientInfo: mcp.Implementation{Name: "test", Version: "1"}}})
	succeed(t, err)
	return c
}

func gitHubStandIn(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body)
	switch {
	case r.Header.Get("Authorization") != "Bearer "+madeUpGitHubKey:
		w.WriteHeader(http.StatusUnauthorized)
	case strings.Contains(r.URL.Path, "404"):
		w.WriteHeader(http.StatusNotFound)
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"message": r.Method + " " + r.URL.RequestURI(), "sent": string(body)})
}

func TestReferenceServersAnswerAsTheyDoDirectly(t *testing.T) {
	root, home := t.TempDir(), harness.NewHome(t)
	db := postgrestest.Start(t)
	db.Do(t, `REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE TABLE orders AS SELECT n, 'é' || n AS name FROM generate_series(1, 3) n;
		CREATE ROLE reader LOGIN$; GRANT SELECT ON orders TO reader`)
	ca, err := standin.NewCA(t.TempDir())
	succeed(t, err)
	var outside standin.Network
	outside.Place("api.github.com:443", standIn(t, http.HandlerFunc(gitHubStandIn), ca))
	preload, err := filepath.Abs("testdata/github_standin.mjs")
	succeed(t, err)
	mirror, registry := npmMirror(t)
	config := fmt.Sprintf(`write = [%q]
writes = "allow"
timeout = "3m"
allow_host = ["api.github.com"]
ca_file = %q
proxy_url = %q
proxy_resolves = true
no_proxy = [%q, "127.0.0.1"]
[secrets.GITHUB_TOKEN]
hosts = ["api.github.com"]
[databases.SALES]
%s`, root, ca.File, standIn(t, standin.Proxy(&outside), nil).URL, registry, mirror)
	home.Env = []string{"GITHUB_TOKEN=" + madeUpGitHubKey, "SALES=" + db.URL("reader")}

	const issue = `"owner":"o","repo":"r"`
	for _, server := range []struct {
		name, section string
		env, args     []string
		calls         []string
	}{{
		name: "memory", env: []string{"MEMORY_FILE_PATH=" + filepath.Join(t.TempDir(), "memory.jsonl")},
		section: fmt.Sprintf("command = ['mcp-server-memory']\nenv = { MEMORY_FILE_PATH = '/work/memory.jsonl' }\nfiles = [%q]", root),
		calls: []string{
			`read_graph {}`, `create_entities {"entities":[{"name":"Zoë","entityType":"person","observations":["likes <tea>"]},{"name":"B","entityType":"x","observations":[]}]}`,
			`create_relations {"relations":[{"from":"Zoë","to":"B","relationType":"knows"}]}`, `add_observations {"observations":[{"entityName":"nobody","contents":["x"]}]}`,
			`search_nodes {"query":"tea"}`, `restart`, `read_graph {}`, `delete_entities {"entityNames":["B"]}`, `open_nodes {"names":["Zoë","B"]}`, `open_nodes {"names":3}`,
		},
	}, {
		name: "postgres", args: []string{db.URL("reader") + "?sslmode=disable"}, section: "command = ['mcp-server-postgres', '$SALES']\ndatabases = ['SALES']",
		calls: []string{`query {"sql":"SELECT * FROM orders"}`, `query {"sql":"SELECT nothing"}`, `query {"sql":"COMMIT; DELETE FROM orders"}`, `query {"sql":"SELECT count(*) FROM orders"}`},
	}, {
		name: "github", env: []string{"GITHUB_PERSONAL_ACCESS_TOKEN=" + madeUpGitHubKey, "NODE_OPTIONS=--import=" + preload, "STAND_IN=" + standIn(t, http.HandlerFunc(gitHubStandIn), nil).URL},
		section: "command = ['mcp-server-github']\nenv = { GITHUB_PERSONAL_ACCESS_TOKEN = '$GITHUB_TOKEN' }\nallow_host = ['api.github.com']\nsecrets = ['GITHUB_TOKEN']",
		calls: []string{
			`list_issues {` + issue + `,"state":"open"}`, `create_issue {` + issue + `,"title":"é"}`, `get_issue {` + issue + `,"issue_number":404}`, `search_code {"q":"a b"}`,
		},
	}, {
		// Its one picture has a wrong checksum, and so is refused.
		name: "everything", section: "command = ['mcp-server-everything']",
		calls: []string{
			`echo {"message":"hi"}`, `get-sum {"a":1,"b":2.5}`, `get-sum {"a":"x"}`, `get-annotated-message {"messageType":"error"}`,
			`get-structured-content {"location":"Chicago"}`, `get-resource-links {"count":2}`, `trigger-long-running-operation {"duration":1,"steps":2}`,
			`gzip-file-as-resource {"data":"data:text/plain,hi"}`, `simulate-research-query {"topic":"x"}`,
		},
	}} {
		t.Run(server.name, func(t *testing.T) {
			home.WriteConfig(t, fmt.Sprintf("%s[servers.it]\nnpm = %q\nallow = ['*']\n%s\n", config, referencePackage(server.name), server.section))
			trust(t, home, "it")
			options := harness.Options{Home: home, Args: harness.Heavy("--pool", "0"), Token: home.Token(t, "--scope", "server:it,write_file")}
			s := harness.Stdio(t, options)
			hosted, direct := s.Connect(t), directly(t, server.name, server.env, server.args...)
			sameTools(t, hosted, direct)
			for _, call := range server.calls {
				if call == "restart" {
					s.Stop(t)
					hosted = harness.Stdio(t, options).Connect(t)
				} else {
					sameAnswer(t, hosted, direct, call)
				}
			}
		})
	}
}

func sameTools(t *testing.T, hosted *harness.Client, direct *client.Client) {
	offered := hosted.Tools(t)
	listed, err := direct.ListTools(t.Context(), mcp.ListToolsRequest{})
	succeed(t, err)
	for _, want := range listed.Tools {
		got, ok := offered["it_"+want.Name]
		got.InputSchema.PropertyOrder = want.InputSchema.PropertyOrder // a pin sorts them
		if !ok || got.Description != want.Description || !reflect.DeepEqual(got.InputSchema, want.InputSchema) {
			t.Errorf("%s is offered as %+v, want %+v", want.Name, got, want)
		}
	}
	t.Logf("%d tools", len(listed.Tools))
}

func sameAnswer(t *testing.T, hosted *harness.Client, direct *client.Client, call string) {
	name, text, _ := strings.Cut(call, " ")
	var args harness.Args
	succeed(t, json.Unmarshal([]byte(text), &args))
	got := hosted.Call(t, "it_"+name, args)
	t.Logf("%s: %.400s", call, got.Text)
	want, err := direct.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: name, Arguments: args}})
	if err != nil {
		_, message, _ := strings.Cut(err.Error(), ": ")
		got.Want(t, tools.Failed, "answered with an error", message)
		return
	}
	var texts []string
	pictures := 0
	for _, item := range want.Content {
		switch item := item.(type) {
		case mcp.TextContent:
			texts = append(texts, item.Text)
		case mcp.ResourceLink:
			texts = append(texts, strings.TrimSpace(item.URI+" "+item.Name+" "+item.Description))
		case mcp.ImageContent:
			pictures++
		}
	}
	if got.Content() != strings.Join(texts, "\n")+"\n" || len(got.Images) != pictures || want.IsError != (got.Meta.Outcome == tools.Failed) {
		t.Errorf("%s: got %d pictures and\n%s\nwant %d and %q", call, len(got.Images), got.Text, pictures, texts)
	}
}

// BenchmarkHostedCall gives the medians of the everything server's echo, hosted and
// direct, in a row and after pauses in which the box is frozen. It fails if an idle box runs.
func BenchmarkHostedCall(b *testing.B) {
	home := harness.NewHome(b)
	mirror, _ := npmMirror(b)
	home.WriteConfig(b, fmt.Sprintf("driver = 'gvisor'\ntimeout = '3m'\n%s[servers.it]\nnpm = %q\ncommand = ['mcp-server-everything']\nallow = ['*']\n", mirror, referencePackage("everything")))
	trust(b, home, "it")
	s := harness.Stdio(b, harness.Options{Home: home, Args: []string{"--pool", "0"}, Token: home.Token(b, "--scope", "server:it")})
	hosted := s.Connect(b)
	for name, c := range map[string]*client.Client{"it_echo": hosted.MCP, "echo": directly(b, "everything", nil)} {
		call := func() {
			r, err := c.CallTool(b.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: name, Arguments: harness.Args{"message": "hi"}}})
			if succeed(b, err); r.IsError || !strings.Contains(mcp.GetTextFromContent(r.Content[0]), "Echo: hi") {
				b.Fatal(r.Content)
			}
		}
		call()
		for _, pause := range []time.Duration{0, 50 * time.Millisecond} {
			b.Run(fmt.Sprint(name, "/pause=", pause), func(b *testing.B) {
				var times []time.Duration
				for b.Loop() {
					time.Sleep(pause)
					began := time.Now()
					call()
					times = append(times, time.Since(began))
				}
				slices.Sort(times)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			})
		}
	}

	// This has the server log every few seconds, if it can.
	hosted.Call(b, "it_toggle-simulated-logging", nil).Want(b, tools.OK)
	time.Sleep(2 * time.Second)
	used := func() (total time.Duration) {
		for _, p := range proctree.Descendants(s.PID) {
			total += p.CPU
		}
		return total
	}
	before := used()
	time.Sleep(10 * time.Second)
	if after := used(); before == 0 || after != before {
		b.Errorf("the idle box went from %v of CPU time to %v", before, after)
	}
}
