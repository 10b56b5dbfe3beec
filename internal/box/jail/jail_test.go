package jail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/proctree"
	"cofferdam/internal/box/seccomp"
)

// shell jails a script, which writes to descriptor 3 and has the host's tools.
func shell(t *testing.T, script string, alter func(*Spec)) (*Process, io.Reader) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	spec := Spec{
		Command: []string{"/usr/bin/bash", "-c", "PATH=/usr/bin; exec >&3 2>&3; " + script},
		Mounts:  append(HostProgram("/usr/bin"), "--proc", "/proc", "--perms", "0777", "--tmpfs", "/scratch"),
		Files:   []*os.File{w}, FileSize: 1 << 20,
	}
	if alter != nil {
		alter(&spec)
	}
	p, err := Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Kill(); r.Close() })
	return p, r
}

func TestAJailHoldsOnlyWhatItIsGiven(t *testing.T) {
	t.Setenv("CANARY", "set")
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte("seen"), 0o644); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		script, refused string
		grant           func(*Spec)
		granted         string
	}{
		"variables": {`echo "[$CANARY]"`, "[]", func(s *Spec) { s.Env = map[string]string{"CANARY": "given"} }, "[given]"},
		"files":     {"cat /file", "No such file", func(s *Spec) { s.Mounts = append(s.Mounts, "--ro-bind", file, "/file") }, "seen"},
		"file size": {"yes | head -c 2M >/scratch/f; wc -c </scratch/f", "1048576", func(s *Spec) { s.FileSize = 4 << 20 }, "2097152"},
		"network":   {"grep -c : /proc/net/dev", "1\n", nil, ""},
		"root":      {"mkdir /x", "Read-only", nil, ""},
		"user":      {`grep CapEff /proc/self/status`, "CapEff:\t0000000000000000", nil, ""},
		"namespace": {"unshare --user echo nested", "Operation not permitted", func(s *Spec) { s.Nests = true }, "nested"},
	} {
		t.Run(name, func(t *testing.T) {
			want := func(alter func(*Spec), text string) {
				p, out := shell(t, test.script, alter)
				if said, _ := io.ReadAll(out); !strings.Contains(string(said), text) {
					t.Errorf("want %q, got %q: %v", text, said, p.Explain(errors.New("the jail")))
				}
			}
			if want(nil, test.refused); test.grant != nil {
				want(test.grant, test.granted)
			}
		})
	}
}

func TestAFilterRuleDecidesByArgument(t *testing.T) {
	_, out := shell(t, "kill -0 $$ && echo passed; kill -WINCH $$; kill -URG $$ && echo passed", func(s *Spec) {
		s.Filter = []seccomp.Rule{{Call: unix.SYS_KILL, Argument: 1, Equals: uint32(unix.SIGWINCH), Action: seccomp.Deny}}
	})
	said, _ := io.ReadAll(out)
	if strings.Count(string(said), "passed") != 2 || strings.Count(string(said), "not permitted") != 1 {
		t.Errorf("got %q", said)
	}
}

func TestKillEndsEverythingInside(t *testing.T) {
	p, out := shell(t, "trap '' TERM; setsid sleep 1000 <&3 & echo started; while :; do :; done", nil)
	if _, err := fmt.Fscanln(out, new(string)); err != nil {
		t.Fatal(err)
	}
	inside := proctree.Descendants(os.Getpid())
	p.Kill()
	for _, process := range inside {
		if left, alive := proctree.Read(process.PID); alive {
			t.Errorf("%+v is left", left)
		}
	}
	if len(inside) < 3 {
		t.Errorf("only %v ran", inside)
	}
}

func TestAMissingBubblewrapNamesTheCure(t *testing.T) {
	if _, err := exec.LookPath("bwrap"); err != nil || Installed() != nil {
		t.Fatal("bubblewrap is needed")
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := Start(Spec{}); err == nil || !strings.Contains(err.Error(), "apt-get install bubblewrap") {
		t.Errorf("got %v", err)
	}
}

func TestNothingInAJailIsTheHostsRoot(t *testing.T) {
	p, out := shell(t, "echo started; sleep 1000", nil)
	if _, err := fmt.Fscanln(out, new(string)); err != nil {
		t.Fatal(err)
	}
	for _, pid := range p.chain() {
		if status := string(proctree.ReadStatus(pid)); !strings.Contains(status, "Uid:") || regexp.MustCompile(`(Uid|Gid|Groups):.*\b0\b`).MatchString(status) {
			t.Errorf("process %d runs with:%s", pid, status)
		}
	}
}

func TestAFrozenJailStandsStillUntilThawed(t *testing.T) {
	version, _ := cgroup.Probe()
	tree := cgroup.Open(slog.New(slog.DiscardHandler))
	defer tree.Close()
	t.Run("signals", func(t *testing.T) { testFreezing(t, nil) })
	t.Run("cgroups", func(t *testing.T) {
		t.Log("cgroups", version)
		testFreezing(t, tree)
	})
}

// dash starts programs with vfork, which holds it until its child has run a little.
func TestAJailCanBeFrozenWhileItStartsPrograms(t *testing.T) {
	p, out := shell(t, "echo started; dash -c 'while :; do /usr/bin/true; done'", nil)
	if _, err := fmt.Fscanln(out, new(string)); err != nil {
		t.Fatal(err)
	}
	for range 100 {
		time.Sleep(time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		err := errors.Join(p.Freeze(ctx), p.Thaw())
		if cancel(); err != nil {
			t.Fatal(err)
		}
	}
}

// processHandles counts the pidfds that this process holds.
func processHandles() (n int) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.Contains(target, "pidfd") {
			n++
		}
	}
	return n
}

func testFreezing(t *testing.T, tree *cgroup.Tree) {
	handles := processHandles()
	p, out := shell(t, "while :; do :; done & while :; do /usr/bin/true; done & echo started; sleep 1000", func(s *Spec) {
		s.Cgroups, s.Device = tree, "/dev/null"
	})
	if _, err := fmt.Fscanln(out, new(string)); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		if err := p.Freeze(t.Context()); err != nil {
			t.Fatal(err)
		}
		before := p.Usage().CPU
		time.Sleep(100 * time.Millisecond)
		if used := p.Usage().CPU - before; used > time.Millisecond {
			t.Errorf("it used %v while frozen", used)
		}
		if err := p.Thaw(); err != nil {
			t.Fatal(err)
		}
		for began := time.Now(); p.Usage().CPU == before; time.Sleep(time.Millisecond) {
			if time.Since(began) > time.Minute {
				t.Fatal("it did not go on")
			}
		}
	}
	err := p.Freeze(t.Context())
	if p.Kill(); err != nil || p.running() {
		t.Errorf("a frozen jail was not killed: %v", err)
	}
	if left := processHandles() - handles; left > 0 {
		t.Errorf("a jail that ended frozen left %d process handles", left)
	}
}

// bubblewrap is held at the last step before it would ask to die with the server.
func TestAJailThatIsHalfSetUpDiesWithTheServer(t *testing.T) {
	const asServer = "COFFERDAM_TEST_AS_SERVER"
	if os.Getenv(asServer) != "" {
		_, _ = shell(t, "sleep 1000", func(s *Spec) { s.Stdin, s.Mounts = os.Stdin, append(s.Mounts, "--block-fd", "0") })
		time.Sleep(time.Minute)
		return
	}
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	held, holder, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	defer holder.Close()
	server.Env, server.Stdin = append(os.Environ(), asServer+"=1"), held
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	var started []proctree.Process
	await := func(what string, done func() bool) {
		for began := time.Now(); !done(); time.Sleep(time.Millisecond) {
			if time.Since(began) > time.Minute {
				t.Fatalf("%s: %v", what, started)
			}
		}
	}
	await("the jail did not begin", func() bool {
		started = proctree.Descendants(server.Process.Pid)
		return slices.ContainsFunc(started, func(p proctree.Process) bool { return len(proctree.Children(p.PID)) > 0 })
	})
	_ = server.Process.Kill()
	_ = server.Wait()
	await("the jail outlived the server", func() bool {
		return !slices.ContainsFunc(started, func(p proctree.Process) bool {
			now, alive := proctree.Read(p.PID)
			return alive && now.State != 'Z'
		})
	})
}
