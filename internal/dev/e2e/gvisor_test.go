package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// The driver suite holds gVisor to what all drivers promise. This is the rest.
func TestGVisor(t *testing.T) {
	s := harness.Stdio(t, harness.Options{Args: []string{"--driver", "gvisor", "--pool", "0", "--sessions", "1"}})
	c := s.Connect(t)

	t.Run("commands are on record, once", func(t *testing.T) {
		for _, word := range []string{"first", "second"} {
			r := c.Call(t, "run_code", harness.Args{"session": "s", "language": "bash", "code": "/usr/bin/echo " + word + " 'a b'"}).Want(t, tools.OK, word)
			got := slices.DeleteFunc(s.Home.Record(t, r.Meta.CallID).Commands, func(line string) bool { return !strings.HasPrefix(line, "/usr/bin/echo") })
			if want := []string{"/usr/bin/echo " + word + ` "a b"`}; r.Meta.Isolation != "gvisor" || !slices.Equal(got, want) {
				t.Errorf("%s ran %q", r.Meta.Isolation, got)
			}
		}
	})

	t.Run("so are those that start as a call ends", func(t *testing.T) {
		const commands = 40
		code := fmt.Sprintf(`import subprocess, threading
busy = threading.Thread(target=lambda: [subprocess.run(["/usr/bin/true", str(i)]) for i in range(%d)])
busy.start()
True`, commands)
		recorded := 0
		for going := true; going; code = "busy.is_alive()" {
			r := c.Call(t, "run_code", harness.Args{"session": "s", "code": code}).Want(t, tools.OK)
			recorded += strings.Count(strings.Join(s.Home.Record(t, r.Meta.CallID).Commands, " "), "/usr/bin/true")
			going = strings.Contains(r.Content(), "True")
		}
		if recorded != commands {
			t.Errorf("%d of %d are on record", recorded, commands)
		}
	})

	t.Run("a freeze loses none of the changes to a process's memory", func(t *testing.T) {
		c.Call(t, "run_code", harness.Args{"session": "s", "code": `import mmap, threading
rounds, stale, mapping = 0, 0, True
def remap():
    global rounds, stale
    while mapping:
        with mmap.mmap(-1, 4096) as page:
            stale += page[0]
            page[0] = 1
        rounds += 1
mapper = threading.Thread(target=remap)
mapper.start()`}).Want(t, tools.OK)
		for range 30 {
			harness.Eventually(t, "the box is frozen", func() bool {
				return !slices.ContainsFunc(proctree.Descendants(s.PID), func(p proctree.Process) bool { return p.State == 'R' })
			})
			c.Call(t, "run_code", harness.Args{"session": "s", "code": "mapper.is_alive()"}).Want(t, tools.OK, "True")
		}
		c.Call(t, "run_code", harness.Args{"session": "s", "code": "mapping = False; mapper.join(); rounds > 30, stale"}).Want(t, tools.OK, "(True, 0)")
	})

	t.Run("its kernel has no privilege and no files", func(t *testing.T) {
		kernels := 0
		for _, p := range proctree.Descendants(s.PID) {
			read := func(name string) string {
				content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID, name))
				return string(content)
			}
			if !strings.HasPrefix(read("cmdline"), "runsc-sandbox") {
				continue
			}
			kernels++
			status := read("status")
			if strings.Contains(status, "\nUid:\t0\t") || !strings.Contains(status, "\nCapEff:\t0000000000000000\n") || strings.Contains(read("mountinfo"), "erofs") {
				t.Errorf("it has\n%s%s", status, read("mountinfo"))
			}
		}
		if kernels != 1 {
			t.Errorf("one session has %d kernels", kernels)
		}
	})

	t.Run("clones draw different numbers from OpenSSL", func(t *testing.T) {
		for language, code := range map[string]string{
			"python":     "import pandas, ssl; print(ssl.RAND_bytes(16).hex())",
			"javascript": "console.log(require('crypto').randomBytes(16).toString('hex'))",
		} {
			draw := func() string {
				return c.Call(t, "run_code", harness.Args{"language": language, "code": code, "timeout_seconds": 120}).Want(t, tools.OK).Content()
			}
			if first := draw(); first == draw() {
				t.Errorf("%s drew %s twice", language, first)
			}
		}
	})
}

func TestAWaitingGVisorBoxIsStoppedUntilItsCall(t *testing.T) {
	s := harness.Stdio(t, harness.Options{Args: []string{"--driver", "gvisor"}})
	c := s.Connect(t)
	harness.Eventually(t, "a box is stopped", func() bool {
		return slices.ContainsFunc(proctree.Descendants(s.PID), func(p proctree.Process) bool { return p.State == 'T' })
	})
	// The sleep is longer than a box waits before it dozes.
	c.Call(t, "run_code", harness.Args{"code": "import time; time.sleep(0.5); print(6 * 7)"}).Want(t, tools.OK, "42")
}
