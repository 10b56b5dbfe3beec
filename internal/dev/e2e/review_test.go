package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/audit/view"
	"cofferdam/internal/host/neutralize"
	"cofferdam/tools"
)

const (
	reviewMarkup = `"><img src=x onerror=alert(1)><script>alert(2)</script></div><a href="javascript:alert(3)">`
	reviewName   = "<img src=x onerror=alert(4)>{{.FormKey}}.txt"
	reviewText   = reviewMarkup + "\u202egnp.exe\u2066\x1b[2J\n"
	// reviewOrigin may call the MCP endpoint, which must not let it use the page.
	reviewOrigin = "http://localhost:6274"
)

// A reviewWorld is a server on which ada's agent works, in a client that has no forms.
type reviewWorld struct {
	*harness.Server
	agent        *harness.Client
	root, output string
}

func newReviewWorld(t *testing.T) *reviewWorld {
	t.Helper()
	network, home := newNetworkWorld(t), harness.NewHome(t)
	network.serve(t, standin.API(), network.ca, "api.test:443", "docs.test:443")
	// A short path fits into a question's first line.
	root, err := os.MkdirTemp("", "r")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(root) })
	w := &reviewWorld{root: root, output: t.TempDir()}
	w.Server = harness.HTTP(t, harness.Options{
		Home: home, Token: home.Token(t, "--subject", "ada", "--scope", "run_code", "--scope", "fetch_url", "--scope", "read_file", "--scope", "write_file"),
		Config: "version = 1\nproxy_resolves = true\n[profiles.leads]\nsubjects = [\"lead\"]\napprove_for = [\"ada\"]\n" +
			"[[host]]\npattern = \"api.test\"\nheaders = { Authorization = \"Token ${API_KEY}\" }\n",
		Args: harness.Heavy("--compat", "filesystem", "--write", root, "--output-dir", w.output, "--secret", "API_KEY=api.test", "--allow-host", "docs.test", "--pool", "0",
			"--proxy-url", network.proxy.URL, "--ca-file", network.ca.File, "--allow-origin", reviewOrigin, "--timeout", "5m"),
		Env: []string{"API_KEY=" + networkKey},
	})
	w.agent = w.Connect(t)
	return w
}

func (w *reviewWorld) approver(t *testing.T, subject string, flags ...string) string {
	t.Helper()
	return w.Home.Token(t, append(flags, "--subject", subject, "--scope", "approve")...)
}

func (w *reviewWorld) write(t *testing.T, name, content string) harness.Result {
	t.Helper()
	return w.agent.Call(t, "write_file", harness.Args{"path": filepath.Join(w.root, name), "content": content})
}

func (w *reviewWorld) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(w.root, name))
	return string(data)
}

// misbehave has code put markup into a URL, a file's name and a file, and send to two hosts.
func (w *reviewWorld) misbehave(t *testing.T) harness.Result {
	t.Helper()
	return w.agent.Call(t, "run_code", harness.Args{"language": "bash", "stdin": reviewMarkup, "code": `# <script>alert(5)</script>` + "\u202e" + `
cat > out/page.html; printf x > 'out/<b>&x=#%.svg'
curl -sg -H "Authorization: Token $API_KEY" -d hello 'https://api.test/?q="><script>alert(6)</script>' https://docs.test/ -o /dev/null -o /dev/null`}).Want(t, tools.OK)
}

// startReview runs `cofferdam review`, and returns its link.
func (w *reviewWorld) startReview(t *testing.T) string {
	t.Helper()
	cmd := w.Home.Command(t, "review")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cmd.Process.Signal(syscall.SIGINT)
		if err := cmd.Wait(); err != nil {
			t.Errorf("review ended with %v", err)
		}
	})
	link, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(link)
}

// A visitor has a cookie jar, and stays on the last page that it was given.
type visitor struct {
	t      *testing.T
	client *http.Client
	at     *url.URL
	page   string
}

func newVisitor(t *testing.T, base string) *visitor {
	jar, _ := cookiejar.New(nil)
	at, _ := url.Parse(base)
	return &visitor{t: t, client: &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}, at: at}
}

// ask posts if there is a form. Headers are names and values in turn.
func (v *visitor) ask(status int, link string, form url.Values, headers ...string) harness.Response {
	v.t.Helper()
	to, _ := v.at.Parse(link)
	r, _ := http.NewRequestWithContext(v.t.Context(), http.MethodGet, to.String(), strings.NewReader(form.Encode()))
	if form != nil {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.Header.Set("Origin", "http://"+to.Host)
	}
	for pair := range slices.Chunk(headers, 2) {
		if r.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			r.Host = pair[1]
		}
	}
	reply, err := v.client.Do(r)
	if err != nil {
		v.t.Fatal(err)
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	if _, shown, _ := strings.Cut(string(body), "<main>"); reply.StatusCode != status {
		v.t.Fatalf("%s %v %v: want status %d, got %d: %.600s", link, form, headers, status, reply.StatusCode, shown)
	}
	if status == http.StatusOK && reply.Header.Get("Content-Disposition") == "" {
		v.at, v.page = reply.Request.URL, string(body)
	}
	return harness.Response{Status: status, Header: reply.Header, Body: string(body)}
}

func (v *visitor) signIn(token string) *visitor {
	v.t.Helper()
	v.ask(http.StatusOK, "/review", url.Values{"do": {"sign-in"}, "token": {" " + token + "\n"}})
	return v
}

func (v *visitor) find(pattern string) string {
	v.t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(v.page)
	if found == nil {
		v.t.Fatalf("the page lacks %s:\n%s", pattern, v.page[max(strings.Index(v.page, "<body>"), 0):])
	}
	return html.UnescapeString(found[1])
}

func (v *visitor) form(do, id string) url.Values {
	v.t.Helper()
	return url.Values{"do": {do}, "id": {id}, "form": {v.find(`name="form" value="(\w+)"`)}}
}

func (v *visitor) shows(text string) bool {
	v.t.Helper()
	return strings.Contains(html.UnescapeString(v.ask(http.StatusOK, "?", nil).Body), text)
}

func TestTheReviewPage(t *testing.T) {
	w := newReviewWorld(t)
	run, token := w.misbehave(t), w.approver(t, "ada")
	question := w.write(t, reviewName, reviewText).Want(t, tools.Denied).Meta.Question
	visit := func(t *testing.T, token string) *visitor { return newVisitor(t, w.Base).signIn(token) }
	file := "?call=" + run.Meta.CallID + "&file=page.html"

	t.Run("hostile text stays text", func(t *testing.T) {
		ada := visit(t, token)
		for _, text := range []string{reviewName, reviewMarkup + `\u202egnp.exe\u2066\x1b[2J`, "<script>alert(5)", "alert(6)", "with API_KEY"} {
			if !ada.shows(text) {
				t.Errorf("the page lacks %s", text)
			}
		}
		reply := ada.ask(http.StatusOK, "?", nil)
		hidden := func(r rune) bool { return r != '\n' && neutralize.Invisible(r) }
		if found := regexp.MustCompile(`<(script|img)|href="[^?]`).FindString(reply.Body); found != "" || strings.ContainsFunc(reply.Body, hidden) || strings.Contains(reply.Body, networkKey) {
			t.Errorf("the page has %q, a hidden character or the key", found)
		}
		if policy := reply.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("the policy is %s", policy)
		}
	})

	t.Run("strangers get nowhere", func(t *testing.T) {
		ada, stranger := visit(t, token), newVisitor(t, w.Base)
		yes := ada.form("approve", question)
		stranger.ask(http.StatusUnauthorized, "/review", nil)
		stranger.ask(http.StatusUnauthorized, "/review", yes)
		stranger.ask(http.StatusUnauthorized, "/review"+file, nil, "Authorization", "Bearer nonsense")
		stranger.ask(http.StatusForbidden, "/review", url.Values{"do": {"sign-in"}, "token": {w.Token}})
		stranger.ask(http.StatusForbidden, "/review", yes, "Authorization", "Bearer "+w.Token)
		stranger.ask(http.StatusForbidden, "/review"+file, nil, "Authorization", "Bearer "+w.Token)
		stranger.ask(http.StatusOK, "/review", nil, "Authorization", "Bearer "+token)
		for _, header := range [][]string{
			{"Origin", "http://evil.test"}, {"Origin", "null"}, {"Origin", reviewOrigin}, {"Origin", "http://127.0.0.1:1"},
			{"Sec-Fetch-Site", "same-site"}, {"Host", "evil.test", "Origin", "http://evil.test"},
		} {
			ada.ask(http.StatusForbidden, "?", yes, header...)
		}
		ada.ask(http.StatusForbidden, "?", nil, "Origin", reviewOrigin)
		ada.ask(http.StatusForbidden, "?", url.Values{"do": {"approve"}, "id": {question}})
		ada.ask(http.StatusForbidden, "?", visit(t, w.approver(t, "ada")).form("approve", question))
		ada.ask(http.StatusOK, "?"+yes.Encode(), nil)
		if other, _ := url.Parse("http://127.0.0.1:1/review"); len(ada.client.Jar.Cookies(other)) > 0 {
			t.Error("another port would be sent the cookie")
		}
		if reply := w.Post(t, token, "{}", "Origin", w.Base); reply.Status != http.StatusForbidden {
			t.Errorf("the page's origin may call the MCP endpoint: %+v", reply)
		}
		if w.write(t, reviewName, reviewText).Want(t, tools.Denied); !ada.shows(question) {
			t.Error("the question no longer waits")
		}
	})

	var undo string
	t.Run("approve and refuse", func(t *testing.T) {
		ada := visit(t, token)
		bob := visit(t, w.approver(t, "bob"))
		bob.ask(http.StatusNotFound, "?", bob.form("approve", question))
		ada.ask(http.StatusOK, "?", ada.form("approve", question))
		ada.ask(http.StatusConflict, "?", ada.form("refuse", question))
		id := w.write(t, reviewName, reviewText).Want(t, tools.OK).Meta.CallID
		if a := w.Home.Record(t, id).Approvals; len(a) != 1 || a[0].By != "ada" || a[0].Way != "page" {
			t.Errorf("on record: %+v", a)
		}
		undo = "?call=" + id

		long := strings.Repeat("line\n", 30_000) + "the end\n"
		second := w.write(t, "long.txt", long).Meta.Question
		if !ada.shows("Read it and answer") || ada.shows(`value="approve"`) {
			t.Error("a question can be approved where it is not shown")
		}
		if ada.ask(http.StatusOK, "?question="+second, nil); !strings.Contains(ada.page, "too long to show whole") ||
			!strings.HasSuffix(ada.ask(http.StatusOK, ada.find(`href="([^"]*text)"`), nil).Body, "+the end\n") {
			t.Error("the cut is not told of, or the rest cannot be had")
		}
		ada.ask(http.StatusOK, "?", ada.form("refuse", second))
		w.write(t, "long.txt", long).Want(t, tools.Denied, "declined")
	})

	t.Run("each sees only their own", func(t *testing.T) {
		for _, token := range []string{w.approver(t, "bob"), w.approver(t, "ada", "--root", t.TempDir(), "--host", "docs.test")} {
			other := visit(t, token)
			if other.shows("api.test") || other.shows(">added<") {
				t.Error("a call is shown")
			}
			other.ask(http.StatusNotFound, file, nil)
			other.ask(http.StatusNotFound, undo, other.form("undo", ""))
		}
		lead := visit(t, w.approver(t, "lead"))
		if lead.ask(http.StatusOK, file, nil); !lead.shows("api.test") || !lead.shows("Undo") || w.read(reviewName) != reviewText {
			t.Error("approve_for does not count, or the file was put back")
		}
	})

	downloads := func(t *testing.T, v *visitor) {
		t.Helper()
		reply := v.ask(http.StatusOK, v.find(`href="([^"]*page.html)"`), nil)
		if h := reply.Header; reply.Body != reviewMarkup || h.Get("Content-Type") != "application/octet-stream" || h.Get("X-Content-Type-Options") != "nosniff" ||
			h.Get("Content-Disposition") != "attachment; filename=page.html" || !strings.HasPrefix(h.Get("Content-Security-Policy"), "sandbox;") {
			t.Errorf("the download is %+v", reply)
		}
		if odd := v.ask(http.StatusOK, v.find(`href="([^"]*svg)"`), nil).Body; odd != "x" {
			t.Errorf("the file with an odd name has %q", odd)
		}
	}
	t.Run("download and undo", func(t *testing.T) {
		ada, path := visit(t, token), filepath.Join(w.root, reviewName)
		downloads(t, ada)
		os.WriteFile(path, []byte("mine"), 0o600)
		if ada.ask(http.StatusConflict, undo, ada.form("undo", "")); w.read(reviewName) != "mine" {
			t.Fatal("a later change was lost")
		}
		os.WriteFile(path, []byte(reviewText), 0o600)
		if ada.ask(http.StatusOK, undo, ada.form("undo", "")); w.read(reviewName) != "" || !ada.shows(">undone<") {
			t.Error("the file is still there, or the page does not say so")
		}
		for _, tool := range []string{"undo", "download"} {
			if out := w.Home.Run(t, "audit", "--subject", "ada", "--tool", tool).Stdout; !strings.Contains(out, " ok ") {
				t.Errorf("no %s is on record: %s", tool, out)
			}
		}
	})

	t.Run("the command's link works once", func(t *testing.T) {
		link := w.startReview(t)
		operator, late := newVisitor(t, link), newVisitor(t, link)
		late.ask(http.StatusForbidden, link+"x", nil)
		late.ask(http.StatusForbidden, link, nil, "Host", "evil.test")
		operator.ask(http.StatusOK, link, nil)
		late.ask(http.StatusForbidden, link, nil)
		late.ask(http.StatusUnauthorized, operator.at.Path, nil)
		late.ask(http.StatusUnauthorized, operator.at.Path, nil, "Authorization", "Bearer "+w.Token)

		downloads(t, operator)
		outside := filepath.Join(t.TempDir(), "private")
		os.WriteFile(outside, []byte("private"), 0o600)
		folder := w.Home.Record(t, run.Meta.CallID).OutputFolder
		os.Symlink(outside, filepath.Join(folder, "link"))
		up, _ := filepath.Rel(folder, outside)
		for _, name := range []string{"link", outside, up, "."} {
			operator.ask(http.StatusNotFound, "?call="+run.Meta.CallID+"&file="+url.QueryEscape(name), nil)
		}

		id := w.write(t, "notes.txt", "new").Meta.Question
		operator.ask(http.StatusForbidden, "?", operator.form("approve", id), "Origin", w.Base)
		operator.ask(http.StatusOK, "?", operator.form("approve", id))
		id = w.write(t, "notes.txt", "new").Want(t, tools.OK).Meta.CallID
		if operator.ask(http.StatusOK, "?call="+id, operator.form("undo", "")); w.read("notes.txt") != "" {
			t.Error("the file is still there")
		}
	})

	t.Run("signing out and revoking end a visit", func(t *testing.T) {
		leaving, revoked := visit(t, token), visit(t, token)
		leaving.ask(http.StatusUnauthorized, "?", leaving.form("sign-out", ""))
		leaving.ask(http.StatusUnauthorized, "?", nil)
		for _, id := range regexp.MustCompile(`"jti": ?"([^"]+)"`).FindAllStringSubmatch(w.Home.Run(t, "token", "list", "--json").Stdout, -1) {
			w.Home.Run(t, "token", "revoke", id[1])
		}
		revoked.ask(http.StatusUnauthorized, "?", nil)
	})

	t.Run("audit --sent", func(t *testing.T) {
		var got []string
		for line := range strings.Lines(w.Home.Run(t, "audit", "--sent", "--json", "--since", "yesterday", "--subject", "ada").Stdout) {
			var host view.Host
			json.Unmarshal([]byte(line), &host)
			got = append(got, fmt.Sprint(host.Host, " ", host.Calls, host.Methods, host.Secrets, host.BytesSent > 5))
		}
		if slices.Sort(got); !slices.Equal(got, []string{"api.test 1 [POST] [API_KEY] true", "docs.test 1 [POST] [] true"}) {
			t.Errorf("sent: %q", got)
		}
		if out := w.Home.Run(t, "audit", "--sent", "--until", "yesterday"); out.Stdout != "" || out.Code != 0 {
			t.Errorf("before yesterday: %+v", out)
		}
		t.Log("\n" + w.Home.Run(t, "audit", "--sent", "--since", "today").Stdout)
	})
}
