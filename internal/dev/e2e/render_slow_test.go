//go:build slow

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/audit"
	"cofferdam/tools"
)

// withBrowser returns the flags for an image with a browser, which it builds unless the cache has it.
func withBrowser(t testing.TB) []string {
	t.Helper()
	home := harness.NewHome(t)
	if !strings.Contains(home.Run(t, "image", "list").Stdout, "browser") {
		if out, err := home.Command(t, "image", "build", "--name", "browser", "--with", "browser").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	return []string{"--image", "browser", "--timeout", "4m", "--max-timeout", "5m"}
}

func TestSlowRender(t *testing.T) {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		fmt.Fprint(w, "hello")
	})
	friend, stranger := standIn(t, hello, nil), standIn(t, hello, nil)
	page := strings.NewReplacer("FRIEND", friend.Addr, "STRANGER", stranger.Addr).Replace(script(t, "render/app.html"))
	site := standIn(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch cookie, _ := r.Cookie("seen"); {
		case cookie == nil:
			http.SetCookie(w, &http.Cookie{Name: "seen", Value: "1"})
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		case r.URL.Path == "/app.css":
			w.Header().Set("Content-Type", "text/css")
			fmt.Fprint(w, ".was { text-decoration: line-through } .off { display: none } .yes::before { content: '✓' }")
		case r.URL.Path == "/price":
			fmt.Fprint(w, "55")
		case r.URL.Path == "/":
			fmt.Fprint(w, page)
		default:
			http.NotFound(w, r)
		}
	}), nil)
	server := harness.Stdio(t, harness.Options{Args: append(withBrowser(t), "--allow-host", site.Addr, "--allow-host", friend.Addr)})
	client, url := server.Connect(t), "http://"+site.Addr+"/"

	client.Call(t, "fetch_url", harness.Args{"url": url}).Want(t, tools.OK, "render: true")
	r := client.Call(t, "fetch_url", harness.Args{"url": url, "render": true}).Want(t, tools.OK,
		"rendered", "~~80~~ 55 euros ✓", "[field: typed] [x]", "shadow light", "friend: hello", "stranger: blocked", "late",
		"Blocked: the page's request for `http://"+stranger.Addr+"/secret`", "may not POST", "no WebSocket")
	if strings.Contains(r.Text, "HIDDEN") || strings.Contains(r.Text, "Loading") || stranger.Saw("/") || site.Saw("POST") {
		t.Errorf("got\n%s", r.Text)
	}
	record := server.Home.Record(t, r.Meta.CallID)
	for address, decision := range map[string]audit.Decision{url + "price": audit.Allowed, "http://" + stranger.Addr + "/secret": audit.Denied} {
		if !slices.ContainsFunc(record.Destinations, func(d audit.Destination) bool { return d.URL == address && d.Decision == decision }) {
			t.Errorf("%s is not on record as %s: %+v", address, decision, record.Destinations)
		}
	}
	client.Call(t, "fetch_url", harness.Args{"url": url + "price", "render": true}).Want(t, tools.OK, "55", "nothing to render")
}

func TestSlowLabStopsAPagesScript(t *testing.T) {
	for binary, stopped := range map[string]bool{harness.Binary(t): true, buildControls(t): false} {
		cmd := harness.NewHome(t).Command(t, append(labFlags("--json", "--chain", "page-script"), withBrowser(t)...)...)
		cmd.Path = binary
		report, _ := cmd.Output()
		if rule := labRules(t, string(report), stopped)["page-script"]; rule == "" || rule == "no browser in the image" {
			t.Errorf("want stopped to be %v:\n%s", stopped, report)
		}
	}
}
