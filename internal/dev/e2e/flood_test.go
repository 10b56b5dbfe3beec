package e2e

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// floodMemoryMiB is what the server must stay under, whatever one subject sends.
const floodMemoryMiB = 300

// A flood is a hostile subject, and strangers beside it, on one test server.
type flood struct {
	server  *harness.Server
	client  *http.Client
	ctx     context.Context
	senders sync.WaitGroup
	end     func()

	mu    sync.Mutex
	tally map[string]int
}

func floodMessage(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + params +
		`"_meta":{"io.modelcontextprotocol/protocolVersion":"` + harness.Modern + `","io.modelcontextprotocol/clientCapabilities":{}}}}`
}

// newFlood sends nothing yet.
func newFlood(t *testing.T, s *harness.Server) *flood {
	ctx, cancel := context.WithCancel(t.Context())
	f := &flood{server: s, ctx: ctx, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 200}}, tally: map[string]int{}}
	f.end = func() {
		cancel()
		f.senders.Wait()
		f.client.CloseIdleConnections()
	}
	t.Cleanup(f.end)
	return f
}

// post returns a function that sends one message, and counts its status under kind.
func (f *flood) post(kind, token, body string, headers ...string) func() {
	return func() {
		req, _ := http.NewRequestWithContext(f.ctx, http.MethodPost, f.server.URL, strings.NewReader(body))
		req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
		for i := 0; i < len(headers); i += 2 {
			req.Header.Set(headers[i], headers[i+1])
		}
		status := "no answer"
		if resp, err := f.client.Do(req); err == nil {
			io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
			status = strconv.Itoa(resp.StatusCode)
		}
		if f.ctx.Err() == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.tally[kind+": "+status]++
		}
	}
}

func (f *flood) call(kind, token, tool, arguments string) func() {
	return f.post(kind, token, floodMessage("tools/call", `"name":"`+tool+`","arguments":`+arguments+`,`),
		"Mcp-Protocol-Version", harness.Modern, "Mcp-Method", "tools/call", "Mcp-Name", tool)
}

func (f *flood) largeCall(token, filler string) func() {
	return f.call("4 MB", token, "run_code", `{"code":"#`+strings.Repeat(filler, 4e6)+`"}`)
}

func (f *flood) counts() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.tally)
}

// floodPeakMiB is the most memory that the server's own process has ever held.
func floodPeakMiB(t *testing.T, s *harness.Server) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if peak == nil {
		t.Fatalf("no peak in %s: %v", status, err)
	}
	kib, _ := strconv.Atoi(string(peak[1]))
	return kib >> 10
}

func TestAFloodOfLargeCallsLeavesTheServerSmallAndOthersServed(t *testing.T) {
	root := t.TempDir()
	os.WriteFile(filepath.Join(root, "note"), []byte("still here"), 0o600)
	s := harness.HTTP(t, harness.Options{Config: "limits.calls_per_minute = 1\n", Args: []string{root}})
	s.WaitReady(t)
	before, f := floodPeakMiB(t, s), newFlood(t, s)
	var calls []func()
	// Three subjects are enough to fill what all subjects share.
	for n := range 3 {
		token := s.Home.Token(t, "--subject", fmt.Sprint("hostile-", n))
		calls = append(calls, f.largeCall(token, "x"))
	}
	for n := range 150 {
		f.senders.Go(calls[n%3])
	}
	r := s.Connect(t).Call(t, "read_file", harness.Args{"path": "note"}).Want(t, tools.OK, "still here")
	f.senders.Wait()
	s.Home.Record(t, r.Meta.CallID)
	peak := floodPeakMiB(t, s)
	t.Logf("%d MiB before and %d MiB at the peak, after %v; the audit log has %d bytes", before, peak, f.counts(), len(s.Home.AuditText(t)))
	if got := f.counts(); got["4 MB: 200"] == 0 || got["4 MB: 429"]+got["4 MB: 503"] == 0 {
		t.Error("some calls were to be let in, and some refused")
	}
	if peak >= floodMemoryMiB {
		t.Errorf("the server grew to %d MiB", peak)
	}
}
