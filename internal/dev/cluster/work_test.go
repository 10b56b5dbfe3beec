//go:build cluster

package cluster

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

type phase string

// In a calm phase nothing may fail, and in a rolling one only what a replica held.
const (
	calm    phase = "calm"
	rolling phase = "rolling"
	faults  phase = "faults"
)

// work is the clients, and the site that their code calls with a mark of its own.
type work struct {
	t     *testing.T
	root  string
	admin *harness.Home
	now   phase
	made  atomic.Int64
	marks atomic.Int64

	// plain has a client for each kind of revision.
	plain           []*harness.Client
	reader, limited *harness.Client
	readerToken     string

	mu       sync.Mutex
	hits     map[string]int
	answered map[string]bool
	tally    map[string]int
	revoked  []string
	slow     []span
}

type span struct{ from, to time.Time }

func (w *work) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *work) count(what string) { w.with(func() { w.tally[what]++ }) }

func (w *work) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if mark := strings.TrimPrefix(r.URL.Path, "/"); strings.HasPrefix(mark, "mark") {
		w.with(func() { w.hits[mark]++ })
		fmt.Fprintln(out, mark)
	}
}

// connect makes each client once, so its MCP session must outlast every replica.
func (w *work) connect(admin *harness.Home) {
	w.admin = admin
	client := func(token string, options ...harness.ClientOption) *harness.Client {
		return (&harness.Server{URL: "http://" + front + "/mcp", Token: token}).Connect(w.t, options...)
	}
	for _, revision := range []string{harness.Legacy, harness.Modern} {
		w.plain = append(w.plain, client(admin.Token(w.t, "--subject", revision), harness.Revision(revision)))
	}
	w.limited = client(admin.Token(w.t, "--subject", "slow"))
	w.readerToken = admin.Token(w.t, "--subject", "reader")
	w.reader = client(w.readerToken, harness.Approver(func(string) bool { return true }))
	w.reader.Call(w.t, "read_file", harness.Args{"path": "private"}).Want(w.t, tools.OK)
}

func calling(mark string) harness.Args {
	return harness.Args{"language": "bash", "code": "curl -sS http://" + siteAddr + "/" + mark}
}

// step makes one call, or a few that belong together.
func (w *work) step(worker int) {
	n := w.marks.Add(1)
	mark, c := fmt.Sprintf("mark%dend", n), w.plain[worker%2]
	switch n % 12 {
	case 0, 1:
		w.call(c, false, "run_code", calling(mark), mark)
	case 2, 3:
		w.call(c, false, "fetch_url", harness.Args{"url": "http://" + siteAddr + "/" + mark}, mark)
	case 4, 5:
		os.WriteFile(filepath.Join(w.root, mark), []byte(mark), 0o600)
		w.call(c, false, "read_file", harness.Args{"path": mark}, mark)
	case 6:
		w.inSession(c, mark)
	case 7:
		w.withOutput(c, mark)
	case 8:
		r, ok := w.call(w.reader, false, "run_code", calling(mark), mark)
		if ok && !slices.ContainsFunc(w.reader.Questions(), func(q string) bool { return strings.Contains(q, mark) }) {
			w.t.Errorf("a private mark slipped: %s", r.Text)
		}
	case 9:
		w.replay(mark)
	case 10:
		w.pastQuota()
	case 11:
		w.whileRevoked()
	}
}

// failed takes note of a failure. held says that it may be due to a replica's end.
func (w *work) failed(held bool, format string, args ...any) {
	if w.now == calm || w.now == rolling && !held {
		w.t.Errorf(string(w.now)+": "+format, args...)
	}
	w.count("failed in " + string(w.now))
	time.Sleep(200 * time.Millisecond)
}

// call reports whether the call succeeded, with its own mark and no other.
func (w *work) call(c *harness.Client, held bool, tool string, args harness.Args, mark string) (harness.Result, bool) {
	w.made.Add(1)
	r, err := c.Try(w.t.Context(), tool, args)
	if err != nil || r.Meta.Outcome != tools.OK {
		w.failed(held, "%s %v: %v %s", tool, args, err, r.Text)
		return r, false
	}
	if shown := r.Content(); !strings.Contains(shown, mark) || strings.Count(shown, "mark") != strings.Count(shown, mark) {
		w.t.Errorf("%s got another call's answer: %s", mark, r.Text)
	}
	w.with(func() { w.answered[r.Meta.CallID] = true })
	w.count("ok")
	return r, true
}

func (w *work) inSession(c *harness.Client, mark string) {
	code := fmt.Sprintf("seen = globals().get('seen', []) + [%q]; print(seen[-1], len(seen), len(set(seen)))", mark)
	r, ok := w.call(c, true, "run_code", harness.Args{"session": "work", "code": code}, mark)
	var steps, distinct int
	fmt.Sscan(r.Content(), &mark, &steps, &distinct)
	switch {
	case !ok:
	case steps != distinct || steps > r.Meta.Session.Call:
		w.t.Errorf("a step ran twice: %s", r.Text)
	case steps > 1:
		w.count("session found its state")
	case !strings.Contains(r.Text, "new session"):
		w.t.Errorf("a session came back empty in silence: %s", r.Text)
	}
}

func (w *work) withOutput(c *harness.Client, mark string) {
	r, ok := w.call(c, false, "run_code", harness.Args{"language": "bash", "code": "echo " + mark + " | tee out/file.txt"}, mark)
	if !ok {
		return
	}
	if len(r.Links) != 1 {
		w.failed(true, "no link: %s", r.Text)
	} else if output, err := c.Read(w.t.Context(), r.Links[0].URI); err != nil {
		w.failed(true, "%s: %v", r.Links[0].URI, err)
	} else if strings.TrimSpace(output.Text) != mark {
		w.t.Errorf("%s got another call's file: %q", mark, output.Text)
	} else {
		w.count("output read")
	}
}

// post makes a call as no client would, and returns whatever came back.
func (w *work) post(token, tool string, args harness.Args, more string) string {
	w.made.Add(1)
	arguments, _ := json.Marshal(args)
	req, _ := http.NewRequestWithContext(w.t.Context(), http.MethodPost, "http://"+front+"/mcp", strings.NewReader(fmt.Sprintf(
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s%s,"_meta":{`+
			`"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}}}`, tool, arguments, more, harness.Modern)))
	req.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"},
		"Mcp-Protocol-Version": {harness.Modern}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
	}
	resp, err := (&http.Client{Timeout: harness.Patience}).Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

const ranOK = `"outcome":"ok"`

// replay sends one approval three times at once. The site counts how often it works.
func (w *work) replay(mark string) {
	asked := w.post(w.readerToken, "run_code", calling(mark), "")
	state := regexp.MustCompile(`"requestState":"[^"]+"`).FindString(asked)
	if strings.Contains(asked, ranOK) {
		w.t.Errorf("a private mark slipped: %s", asked)
	} else if state == "" {
		w.failed(false, "no question: %s", asked)
		return
	}
	var replies [3]string
	var sends sync.WaitGroup
	for i := range replies {
		sends.Go(func() {
			replies[i] = w.post(w.readerToken, "run_code", calling(mark), ","+state+`,"inputResponses":{"approval":{"action":"accept","content":{"allow":true}}}`)
		})
	}
	sends.Wait()
	switch all := strings.Join(replies[:], ""); strings.Count(all, ranOK) {
	case 0:
		w.failed(false, "an approval did not work: %s", all)
	case 1:
		w.count("replay refused")
	default:
		w.t.Errorf("an approval worked twice: %s", all)
	}
}

func (w *work) pastQuota() {
	w.made.Add(1)
	began := time.Now()
	switch r, err := w.limited.Try(w.t.Context(), "read_file", harness.Args{"path": "private"}); r.Meta.Outcome {
	case tools.OK:
		w.with(func() { w.slow, w.answered[r.Meta.CallID] = append(w.slow, span{began, time.Now()}), true })
	case tools.Busy:
		w.count("over its quota")
	default:
		w.failed(false, "within its quota: %v %s", err, r.Text)
	}
}

// revokeOne revokes a token that it has seen work.
func (w *work) revokeOne() {
	token := w.admin.Token(w.t, "--subject", "leaver")
	harness.Eventually(w.t, "a new token works", func() bool {
		time.Sleep(200 * time.Millisecond)
		return strings.Contains(w.post(token, "read_file", harness.Args{"path": "private"}, ""), ranOK)
	})
	var claims struct{ JTI string }
	payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	must(w.t, json.Unmarshal(payload, &claims))
	if out := w.admin.Run(w.t, "token", "revoke", claims.JTI); out.Code != 0 {
		w.t.Fatalf("token revoke: %+v", out)
	}
	w.with(func() { w.revoked = append(w.revoked, token) })
}

func (w *work) whileRevoked() {
	var tokens []string
	w.with(func() { tokens = slices.Clone(w.revoked) })
	if len(tokens) == 0 {
		return
	}
	reply := w.post(tokens[int(w.made.Load())%len(tokens)], "read_file", harness.Args{"path": "private"}, "")
	if strings.Contains(reply, "cofferdam/call") {
		w.t.Errorf("a revoked token got past the door: %s", reply)
	} else if strings.Contains(reply, "was revoked") {
		w.count("revoked token refused")
	}
}
