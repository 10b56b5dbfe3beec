// Package browser drives a real Chromium for tests, through chromedriver. Both must be
// on PATH. It uses only the keyboard, so what a test can do, a person can do without a mouse.
package browser

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"cofferdam/internal/dev/harness"
)

// Enter and Tab are WebDriver's names for those keys.
const Enter, tab = "\ue007", "\ue004"

type object = map[string]any

// A Browser has one window and a fresh profile, and ends with its test.
type Browser struct {
	// Downloads is the folder that it saves files in.
	Downloads string

	t   *testing.T
	url string
}

// Start fails the test if there is no Chromium.
func Start(t *testing.T) *Browser {
	t.Helper()
	b := &Browser{t: t, Downloads: t.TempDir()}
	home := t.TempDir()
	chromium, err := exec.LookPath("chromium")
	b.must(err)
	driver := exec.Command("chromedriver", "--port=0")
	driver.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
	driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	out, err := driver.StdoutPipe()
	b.must(err)
	b.must(driver.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL) // it may have gone
		_ = driver.Wait()
	})
	for lines := bufio.NewScanner(out); b.url == "" && lines.Scan(); {
		if port := regexp.MustCompile(`successfully on port (\d+)`).FindStringSubmatch(lines.Text()); port != nil {
			b.url = "http://127.0.0.1:" + port[1] + "/session"
		}
	}
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--user-data-dir=" + home + "/profile", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--hide-scrollbars",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it will not start otherwise
	}
	var session struct{ SessionID string }
	b.command("", object{"capabilities": object{"alwaysMatch": object{"goog:chromeOptions": object{
		"binary": chromium, "args": flags, "prefs": object{"download.default_directory": b.Downloads},
	}}}}, &session)
	b.url += "/" + session.SessionID
	return b
}

func (b *Browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *Browser) command(path string, body object, value any) {
	b.t.Helper()
	text, err := json.Marshal(body)
	b.must(err)
	request, err := http.NewRequestWithContext(b.t.Context(), http.MethodPost, b.url+path, bytes.NewReader(text))
	b.must(err)
	reply, err := http.DefaultClient.Do(request)
	b.must(err)
	defer reply.Body.Close()
	if text, err = io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: %v %.400s", path, err, text)
	}
	b.must(json.Unmarshal(text, &struct{ Value any }{value}))
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.command("/url", object{"url": url}, nil)
}

// Run runs the body of a function in the page, whatever its policy.
func (b *Browser) Run(script string, arguments ...any) (value any) {
	b.t.Helper()
	b.command("/execute/sync", object{"script": script, "args": append([]any{}, arguments...)}, &value)
	return value
}

func (b *Browser) text() string {
	b.t.Helper()
	text, _ := b.Run("return document.body.innerText").(string)
	return text
}

// Want ends the test unless the page shows each text.
func (b *Browser) Want(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		if shown := b.text(); !strings.Contains(shown, text) {
			b.t.Fatalf("the page lacks %s:\n%s", text, shown)
		}
	}
}

// Framed reports whether the page's first frame shows a text.
func (b *Browser) Framed(text string) bool {
	b.t.Helper()
	b.command("/frame", object{"id": 0}, nil)
	defer b.command("/frame/parent", object{}, nil)
	return strings.Contains(b.text(), text)
}

// Type presses a key for each character.
func (b *Browser) Type(keys string) {
	b.t.Helper()
	var presses []object
	for _, key := range keys {
		presses = append(presses, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	b.command("/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": presses}}}, nil)
}

// TabTo moves the focus to the next control with this label.
func (b *Browser) TabTo(label string) {
	b.t.Helper()
	for range 100 {
		if b.Type(tab); b.Run("return document.activeElement.innerText") == label {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %s in:\n%s", label, b.text())
}

// Leave waits for the page that an action leads to.
func (b *Browser) Leave(action func()) {
	b.t.Helper()
	b.Run("window.left = true")
	action()
	harness.Eventually(b.t, "the next page has loaded", func() bool { return b.Run(`return !window.left && document.readyState == "complete"`) == true })
}

// Press follows a link or presses a button, and waits for the next page.
func (b *Browser) Press(label string) {
	b.t.Helper()
	b.TabTo(label)
	b.Leave(func() { b.Type(Enter) })
}

// Resize makes the window this wide, and as high as the page.
func (b *Browser) Resize(width int) {
	b.t.Helper()
	set := func(height any) {
		b.command("/goog/cdp/execute", object{"cmd": "Emulation.setDeviceMetricsOverride", "params": object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}}, nil)
	}
	set(300)
	set(b.Run("return document.documentElement.scrollHeight"))
}

// Screenshot saves the window as a PNG.
func (b *Browser) Screenshot(path string) {
	b.t.Helper()
	var shot struct{ Data []byte }
	b.command("/goog/cdp/execute", object{"cmd": "Page.captureScreenshot", "params": object{}}, &shot)
	b.must(os.WriteFile(path, shot.Data, 0o600))
}
