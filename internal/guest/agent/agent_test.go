package agent

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

// What needs a box is tested in real ones, in package e2e.

func TestAScriptCanNameOnlyWhatTheKernelMayRefuseIt(t *testing.T) {
	for line, want := range map[string]wire.Limit{"3": "", "3 ": "", "3 files": "files", "3 memory": "memory", "3 disk": "disk", "3 time": ""} {
		if code, limit := parseDone(line); code != 3 || limit != want {
			t.Errorf("%q gave %d and %q", line, code, limit)
		}
	}
}

func TestASessionsJobHoldsWhatHasChanged(t *testing.T) {
	w := &watch{box: &box{meter: &fakeMeter{}}, runner: &runner{kind: node}}
	for _, c := range []struct {
		run  wire.Run
		want string
	}{
		{wire.Run{Env: map[string]string{"A": "1"}}, "session 1|A=1||"},
		{wire.Run{Env: map[string]string{"B": "2"}, Network: &wire.Network{CA: "x"}}, "session 2 files new-ca|A|B=2||"},
		{wire.Run{}, "session 3 files|B||"},
		{wire.Run{Network: &wire.Network{CA: "x"}}, "session 4 files||"},
	} {
		job := job{env: c.run.Env}
		w.beginCall()
		w.continueSession(&c.run, &job)
		if got := strings.ReplaceAll(job.encode(), "\x00", "|"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

type fakeMeter struct {
	meter
	now reading
}

func (m *fakeMeter) beginCall()    {}
func (m *fakeMeter) read() reading { return m.now }

func TestALostInterpreterIsReportedOnceAndSoIsItsSuccessor(t *testing.T) {
	dead := func(kind interpreter, holdsState bool) *runner {
		return &runner{kind: kind, holdsState: holdsState, exited: true, stdout: -1, stderr: -1}
	}
	b := &box{meter: &fakeMeter{}, runners: []*runner{dead(dataPython, true), dead(node, false)}}
	for i, c := range []struct {
		kind      interpreter
		lost      []string
		restarted bool
	}{{bash, []string{wire.Python}, false}, {node, nil, false}, {plainPython, nil, true}, {plainPython, nil, false}} {
		w := &watch{box: b, runner: &runner{kind: c.kind}}
		b.beginCall()
		w.continueSession(&wire.Run{}, &job{})
		w.endCall()
		if !slices.Equal(w.result.Lost, c.lost) || w.result.Restarted != c.restarted {
			t.Errorf("call %d: %+v", i+1, w.result)
		}
	}
}

func TestWhatASessionFindsUsedUpIsNoLimit(t *testing.T) {
	meter := &fakeMeter{}
	b := &box{meter: meter, boot: wire.Boot{Disk: 1 << 60}}
	for i, c := range []struct {
		now  reading
		want wire.Limit
	}{
		{reading{outOfProcesses: true}, wire.LimitProcesses},
		{reading{outOfProcesses: true}, ""},
		{reading{refusedFork: true}, wire.LimitProcesses},
		{reading{}, ""},
		{reading{outOfProcesses: true}, wire.LimitProcesses},
	} {
		w := &watch{box: b}
		meter.now = c.now
		b.beginCall()
		if w.measure(); w.result.Limit != c.want {
			t.Errorf("call %d hit %q, want %q", i+1, w.result.Limit, c.want)
		}
	}
}

func TestOnlyTheCallsOwnProcessesAreKilled(t *testing.T) {
	start := func() int {
		sleep := exec.Command("sleep", "1000")
		if err := sleep.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = sleep.Process.Kill(); _ = sleep.Wait() })
		return sleep.Process.Pid
	}
	interpreter, server, child := start(), start(), start()
	w := &watch{box: &box{
		meter:   &fakeMeter{now: reading{pids: []int{interpreter, server, child}}},
		runners: []*runner{{pid: interpreter}},
		session: &session{left: map[int]bool{server: true}},
	}}
	killEvery(w.own)
	for pid, wanted := range map[int]bool{interpreter: true, server: true, child: false} {
		if alive := proctree.ReadStatus(pid).Runnable(); alive != wanted {
			t.Errorf("of %d, %d and %d, the life of %d is %v", interpreter, server, child, pid, alive)
		}
	}
}

func TestAJobsStdinHoldsNothingOfTheLast(t *testing.T) {
	fd, err := unix.MemfdCreate("stdin", unix.MFD_CLOEXEC)
	jobs, jobsErr := os.Create(t.TempDir() + "/jobs")
	if err != nil || jobsErr != nil {
		t.Fatal(err, jobsErr)
	}
	r := &runner{stdin: os.NewFile(uintptr(fd), "stdin"), jobs: jobs, stdout: -1, stderr: -1}
	defer r.close()
	for _, text := range []string{"a long first one", "short", "", "last"} {
		if err := r.begin(job{}, text); err != nil {
			t.Fatal(err)
		}
		var got []byte
		drain(fd, make([]byte, 4), func(data []byte) { got = append(got, data...) })
		if string(got) != text {
			t.Errorf("read %q, want %q", got, text)
		}
	}
}

func TestTypeScriptKeepsAnUnusedImportOnlyForASession(t *testing.T) {
	for _, session := range []bool{false, true} {
		made, complaint := translate(&wire.Run{Language: wire.TypeScript, Session: session, Code: "import os from 'os'\nlet n: number = 1"})
		var got struct{ Code, Map string }
		if err := json.Unmarshal([]byte(made), &got); err != nil || complaint != "" || got.Map == "" ||
			!strings.Contains(got.Code, "let n = 1") || strings.Contains(got.Code, "import") != session {
			t.Errorf("in a session %v: %q, %q, %v", session, made, complaint, err)
		}
	}
}

func TestASessionsPythonHasTheDataStackUnlessItInstalls(t *testing.T) {
	for _, c := range []struct {
		code              string
		session, template bool
		want              interpreter
	}{
		{"x = 1", false, true, plainPython},
		{"import pandas", false, false, dataPython},
		{"x = 1", true, true, dataPython},
		{"x = 1", true, false, plainPython},
		{"%pip install -U pandas\nimport pandas", true, true, plainPython},
	} {
		b := &box{boot: wire.Boot{Template: c.template}}
		if c.session {
			b.session = &session{}
		}
		if got, err := b.interpreterFor(&wire.Run{Language: wire.Python, Code: c.code}); got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
