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

// idleVMM returns a stand-in that answers on its API and has no VM.
func idleVMM(t *testing.T, d *firecrackerDriver) *firecrackerVMM {
	t.Helper()
	vmm, err := d.launch(vmmPlan{fileSize: vmmMemory})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(vmm.end)
	if _, err := vmm.Version(t.Context()); err != nil {
		t.Fatal(vmm.process.Explain(err))
	}
	return vmm
}

func TestFirecrackerMustHaveItsSeccompFilter(t *testing.T) {
	env := realEnv(t, "")
	_, programs := ownFolder(t)
	for _, withJailer := range []bool{false, true} {
		d := standIn(t, env, programs, withJailer)
		if !idleVMM(t, d).process.FiltersItself() {
			t.Errorf("jailer %v: the VMM has no filter of its own", withJailer)
		}
		d.binary += "-debug"
		if idleVMM(t, d).process.FiltersItself() {
			t.Errorf("jailer %v: a VMM with no filter passed", withJailer)
		}
	}
}

// The jailer changes user, which cancels a parent-death signal.
func TestFirecrackerDiesWithTheServer(t *testing.T) {
	const asServer = "COFFERDAM_TEST_STAND_IN"
	if programs := os.Getenv(asServer); programs != "" {
		idleVMM(t, standIn(t, realEnv(t, ""), programs, true))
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
