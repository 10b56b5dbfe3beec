package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const writerHome = "COFFERDAM_TEST_AUDIT_WRITER"

// writeUntilKilled is a server in a process of its own. It prints the ID of each
// call that it would have answered.
func writeUntilKilled(home string) {
	l, err := Open(home, Config{RotateAt: 1 << 20})
	for i := 0; err == nil && i < 100000; i++ {
		r := sample(fmt.Sprintf("%d-%d", os.Getpid(), i))
		r.Commands = []string{strings.Repeat("x", i%7*5000)}
		if err = l.Finish(r); err == nil {
			fmt.Println(r.CallID)
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func TestKilledServersLoseNoAnsweredCall(t *testing.T) {
	home := t.TempDir()
	answered := map[string]bool{}
	for round := range 8 {
		var servers []*exec.Cmd
		var outputs []*bufio.Scanner
		for range 2 {
			server := exec.CommandContext(t.Context(), os.Args[0])
			server.Env, server.Stderr = append(os.Environ(), writerHome+"="+home), os.Stderr
			out, err := server.StdoutPipe()
			must(t, errors.Join(err, server.Start()))
			servers, outputs = append(servers, server), append(outputs, bufio.NewScanner(out))
		}
		for i, server := range servers {
			for n := 0; outputs[i].Scan(); n++ {
				if answered[outputs[i].Text()] = true; n == 5+round {
					must(t, server.Process.Kill())
				}
			}
			if err := server.Wait(); server.ProcessState.Exited() {
				t.Fatalf("a server ended by itself: %v", err)
			}
		}
		wantIntact(t, home, bootID())
	}
	for _, e := range everything(t, home) {
		delete(answered, e.CallID)
	}
	if len(answered) > 0 {
		t.Errorf("answered but not on record: %v", answered)
	}
}

// crash leaves the files as an accident would: two lines synced, two more signed
// for or not, and the file's bytes after the first two as damage makes them.
func crash(t *testing.T, signed bool, damage func(unsynced []byte) []byte) (home string) {
	home = t.TempDir()
	l := openLog(t, home, Config{})
	finish(t, l, 2)
	must(t, l.syncAll())
	path := files(t, home)[0]
	synced, stored := read(t, path), read(t, place(home).checkpoint())
	must(t, l.chain.update(t.Context(), func(s *txn) error {
		err := errors.Join(s.note(EventRefused, "third"), s.note(EventRefused, "fourth"))
		if signed {
			stored = s.stored
		}
		return err
	}))
	abandon(l)
	text := slices.Concat(synced, damage(read(t, path)[len(synced):]))
	must(t, errors.Join(os.WriteFile(path, text, 0o600), os.WriteFile(place(home).checkpoint(), stored, 0o600)))
	return home
}

func TestAccidentsAreRepairedAndPutOnRecord(t *testing.T) {
	whole := func(b []byte) []byte { return b }
	torn := func(b []byte) []byte { return b[:len(b)-40] }
	gone := func([]byte) []byte { return nil }
	holed := func(b []byte) []byte { return append(make([]byte, 50), b[50:]...) }
	for name, c := range map[string]struct {
		boot   string
		signed bool
		damage func([]byte) []byte
		kept   int64
		note   string
	}{
		"killed before signing":        {thisBoot, false, whole, 4, ""},
		"killed while writing":         {thisBoot, false, torn, 3, "unfinished line"},
		"power cut, nothing lost":      {nextBoot, true, whole, 4, ""},
		"power cut, checkpoint behind": {nextBoot, false, whole, 4, ""},
		"power cut, line torn":         {nextBoot, true, torn, 3, "last 1 line"},
		"power cut, lines lost":        {nextBoot, true, gone, 2, "last 2 lines"},
		"power cut, hole":              {nextBoot, true, holed, 2, "last 2 lines"},
	} {
		t.Run(name, func(t *testing.T) {
			home := crash(t, c.signed, c.damage)
			v := wantIntact(t, home, c.boot)
			if v.Lines != c.kept || !strings.Contains(strings.Join(v.Notes, ""), c.note) || c.note == "" && len(v.Notes) > 0 {
				t.Errorf("before repair: %+v", v)
			}
			if c.boot == nextBoot && c.note != "" {
				if v, err := verify(place(home), Trust{}, thisBoot); err != nil || len(v.Problems) == 0 {
					t.Errorf("forgiven though the machine never stopped: %v", err)
				}
			}

			l, err := open(home, Config{Now: new(clock).now}, c.boot)
			must(t, err)
			must(t, errors.Join(l.Finish(sample("later")), l.Close()))
			wantIntact(t, home, c.boot)
			for line := range bytes.Lines(read(t, files(t, home)[0])) {
				if !json.Valid(line) {
					t.Errorf("left %q", line)
				}
			}
			if next := everything(t, home)[c.kept]; (next.Event == EventRecovery) != (c.note != "") || !strings.Contains(next.Reason, c.note) {
				t.Errorf("the next line is %s", next.JSON)
			}
		})
	}
}

func TestAFullDiskLeavesNoHalfLine(t *testing.T) {
	home := t.TempDir()
	l := openLog(t, home, Config{})
	finish(t, l, 1)
	big := sample("big")
	big.Reason = strings.Repeat("x", 4<<20)

	// The limit is the whole process's, so it is far above any other file of this test.
	var usual unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2 << 20, Max: usual.Max}))
	err := l.Finish(big)
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual))
	if !errors.Is(err, unix.EFBIG) {
		t.Fatalf("got %v", err)
	}

	must(t, l.Finish(big))
	if v := wantIntact(t, home, thisBoot); v.Lines != 2 || len(v.Notes) > 0 {
		t.Errorf("%+v", v)
	}
}
