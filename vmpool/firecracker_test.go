package vmpool

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/box/proctree"
)

// A debug or glibc build of Firecracker has an empty filter. TestDrivers starts
// boxes on the same stand-in with its filter.
func TestFirecrackerMustHaveItsSeccompFilter(t *testing.T) {
	env := realEnv(t, guestBinary(t))
	_, folder := ownFolder(t)
	programs := standIn(t, folder, true)
	programs.VMM += "-debug"
	d, err := programs.New(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, env, d)
	r.check(t, "refused", func(t *testing.T) {
		b, err := r.starter.Start(t.Context())
		if err == nil {
			b.Destroy()
		}
		if err == nil || !strings.Contains(err.Error(), "without its seccomp filter") {
			t.Errorf("got %v", err)
		}
	})
}

// The jailer changes user, which cancels a parent-death signal.
func TestFirecrackerDiesWithTheServer(t *testing.T) {
	const asServer = "COFFERDAM_TEST_STAND_IN"
	if programs := os.Getenv(asServer); programs != "" {
		env := realEnv(t, guestBinary(t))
		d, err := standIn(t, programs, true).New(t.Context(), env)
		if err == nil {
			_, err = newRig(t, env, d).starter.Start(t.Context())
		}
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println("launched")
		time.Sleep(patience)
		return
	}
	_, programs := ownFolder(t)
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	server.Env = append(os.Environ(), asServer+"="+programs)
	out, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	jailed := proctree.Descendants(server.Process.Pid)
	_ = server.Process.Kill()
	_ = server.Wait()
	if !strings.HasPrefix(line, "launched") || len(jailed) == 0 {
		t.Fatalf("the server said %q and had started %v", line, jailed)
	}
	deadline := time.Now().Add(time.Minute)
	for _, process := range jailed {
		for p, alive := proctree.Read(process.PID); alive && p.State != 'Z'; p, alive = proctree.Read(process.PID) {
			if time.Now().After(deadline) {
				t.Fatalf("process %d outlived the server", p.PID)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}
