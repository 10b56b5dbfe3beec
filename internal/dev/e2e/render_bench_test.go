//go:build slow

package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/guest/extract/browser"
	"cofferdam/tools"
)

// BenchmarkRender times a React application in a box and in the same Chromium on
// the host, in turns. SWAGGER_UI is the unpacked npm package swagger-ui-dist.
// The host needs Debian's chromium-headless-shell. Run it with:
//
//	go test -tags slow ./internal/dev/e2e -run '^$' -bench Render -benchtime 5x
func BenchmarkRender(b *testing.B) {
	if os.Getenv("SWAGGER_UI") == "" {
		b.Fatal("set SWAGGER_UI to the folder that `npm pack swagger-ui-dist` unpacks to")
	}
	files := http.NewServeMux()
	files.Handle("/", http.FileServer(http.Dir(os.Getenv("SWAGGER_UI"))))
	files.Handle("/pumps.json", http.FileServer(http.Dir("testdata/render")))
	files.Handle("/swagger-initializer.js", http.FileServer(http.Dir("testdata/render")))
	site := httptest.NewServer(files)
	defer site.Close()
	server := harness.HTTP(b, harness.Options{Args: append(withBrowser(b), "--allow-host", site.Listener.Addr().String())})
	client := server.Connect(b)

	const want = "Read the water level"
	var inBox, onHost []time.Duration
	for b.Loop() {
		server.WaitReady(b)
		host := exec.CommandContext(b.Context(), browser.Program, "--no-sandbox", "--no-zygote", "--single-process", "--disable-gpu",
			"--user-data-dir="+b.TempDir(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
			"--window-size=1280,4000", "--virtual-time-budget=10000", "--dump-dom", site.URL)
		host.Env = []string{"DBUS_SYSTEM_BUS_ADDRESS=disabled:", "DBUS_SESSION_BUS_ADDRESS=disabled:"}
		began := time.Now()
		if dom, err := host.Output(); !strings.Contains(string(dom), want) {
			b.Fatalf("on the host: %v\n%s", err, dom)
		}
		onHost, began = append(onHost, time.Since(began)), time.Now()
		r := client.Call(b, "fetch_url", harness.Args{"url": site.URL, "render": true}).Want(b, tools.OK, want)
		if inBox = append(inBox, time.Since(began)); len(inBox) == 1 {
			b.Log(r.Text)
		}
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(inBox), "s/box")
	b.ReportMetric(median(onHost), "s/host")
	b.ReportMetric(median(inBox)/median(onHost), "box/host")
}
