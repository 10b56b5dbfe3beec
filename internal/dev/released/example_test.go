//go:build compat

package released

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/valkeytest"
)

// The root package's example is all the Go that was shown. It is built against this tree.
func TestGoExample(t *testing.T) {
	t.Parallel()
	dir, home, address := t.TempDir(), t.TempDir(), "127.0.0.1:"+valkeytest.FreePort(t)
	asProgram := strings.NewReplacer("package cofferdam_test", "package main", "func Example()", "func main()")
	write(t, dir+"/main.go", asProgram.Replace(read(t, old.source+"/example_test.go")))
	inModule, err := filepath.Abs("example/main.go")
	check(t, err)
	overlay, err := json.Marshal(arguments{"Replace": arguments{inModule: dir + "/main.go"}})
	check(t, err)
	write(t, dir+"/overlay.json", string(overlay))
	example := current
	example.binary = dir + "/example"
	if out, err := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-overlay", dir+"/overlay.json", "-o", example.binary, inModule).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	check(t, os.Symlink(current.binary+"-guest", dir+"/cofferdam-guest"))

	write(t, home+"/cofferdam.toml", "pool = 0\ndriver = '"+current.driver+"'\n")
	token, cmd := old.run(t, home, "token", "new"), example.command(home)
	cmd.Env, cmd.Stderr = append(cmd.Env, "COFFERDAM_TOKEN="+token, "ADDRESS="+address), t.Output()
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	defer cmd.Wait()
	defer cmd.Process.Kill()
	defer time.AfterFunc(patience, func() { cmd.Process.Kill() }).Stop()
	var printed string
	for lines := bufio.NewScanner(stdout); !strings.Contains(printed, "\n42\n"); printed += lines.Text() + "\n" {
		if !lines.Scan() || printed == "" && !strings.HasPrefix(lines.Text(), "ok ") {
			t.Fatalf("it printed: %s%s", printed, lines.Text())
		}
	}

	for end := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		request, err := http.NewRequest(http.MethodPost, "http://"+address+"/mcp", strings.NewReader(hello))
		check(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil && time.Now().Before(end) {
			continue
		}
		check(t, err)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Errorf("its handler answers %s", response.Status)
		}
		return
	}
}
