package jail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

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
		"user":      {`echo "root=$((UID == 0))"; grep CapEff /proc/self/status`, "root=0\nCapEff:\t0000000000000000", nil, ""},
		"namespace": {"unshare --user true", "Operation not permitted", nil, ""},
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
