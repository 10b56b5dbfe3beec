package vmpool

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

// patience allows for a guest that is nested in an emulator on a busy host.
const patience = 10 * time.Minute

// TestDrivers holds every driver to one suite, on real boxes. The drivers that
// need KVM take part wherever there is one.
func TestDrivers(t *testing.T) {
	type maker func(*testing.T, driver.Env) (driver.Driver, error)
	type variant struct {
		name string
		make maker
		// brief variants differ from a full one only on the host's side.
		brief bool
	}
	named := func(name string, alter func(*driver.Env)) maker {
		return func(t *testing.T, env driver.Env) (driver.Driver, error) {
			alter(&env)
			allowed, err := candidates(name)
			if err != nil {
				return nil, err
			}
			return allowed[0].open(t.Context(), env)
		}
	}
	_, programs := ownFolder(t)
	stoodIn := func(snapshots, withJailer bool) maker {
		return func(t *testing.T, env driver.Env) (driver.Driver, error) {
			env.FirecrackerSnapshots = snapshots
			_, env.Cache = ownFolder(t) // Its snapshots are of no use to anyone else.
			return standIn(t, programs, withJailer).New(t.Context(), env)
		}
	}
	asIs, noCgroups := func(*driver.Env) {}, func(env *driver.Env) { env.Cgroups = nil }
	variants := []variant{
		{"stand-in-restored-by-jailer", stoodIn(true, true), false},
		{"stand-in-booted-in-bubblewrap", stoodIn(false, false), true},
	}
	for _, d := range drivers() {
		if d.name != driverFirecracker && d.name != driverKVM {
			variants = append(variants, variant{d.name, named(d.name, asIs), false}, variant{d.name + "-without-cgroups", named(d.name, noCgroups), true})
		}
	}
	if driver.CheckKVM() == nil {
		variants = append(variants, variant{driverKVM, named(driverKVM, asIs), false})
		if _, err := exec.LookPath("firecracker"); err == nil {
			variants = append(variants,
				variant{"firecracker-booted", named(driverFirecracker, asIs), false},
				variant{"firecracker-restored", named(driverFirecracker, func(env *driver.Env) { env.FirecrackerSnapshots = true }), false})
		}
	}

	guest := guestBinary(t)
	for _, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			env := realEnv(t, guest)
			d, err := v.make(t, env)
			if err != nil {
				t.Fatal(logonly.Reveal(err))
			}
			r := newRig(t, env, d)
			r.check(t, "boxes are confined and share nothing", r.testConfinement)
			r.check(t, "the host meters and ends a busy loop", r.testBusyLoop)
			r.check(t, "a cancelled start", r.testCancelledStart)
			if !v.brief {
				r.check(t, "a lease keeps its state, and is frozen between jobs", r.testLease)
				r.check(t, "bulk data crosses intact", r.testBulkData)
				r.check(t, "a killed box is noticed", r.testKilledBox)
				r.check(t, "an environment is mounted, and no box changes it", r.testEnvironment)
				r.check(t, "limits", r.testLimits)
			}
		})
	}
}

// check runs a test and then looks for what it left on the host.
func (r *rig) check(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		test(t)
		r.room.waitUntilEmpty(t.Context())
		files, err := os.ReadDir(r.env.Scratch)
		if processes := proctree.Descendants(os.Getpid()); len(processes) > 0 || len(files) > 0 || err != nil {
			t.Errorf("left behind: processes %v, files %v, %v", processes, files, err)
		}
	})
}

func (r *rig) python(t *testing.T, code string, alter func(*Request)) (Report, string) {
	t.Helper()
	var out bytes.Buffer
	req := job("suite", wire.Python, code)
	req.Timeout, req.Call.Stdout, req.Call.Stderr, req.Call.MaxOutput = patience, &out, &out, 4*units.MiB
	if alter != nil {
		alter(&req)
	}
	report, err := r.Run(t.Context(), req)
	if err != nil || report.Result.Failure != "" {
		t.Fatalf("got %+v, %v, after %q", report, err, out.String())
	}
	return report, out.String()
}

func script(t *testing.T, name string) string {
	t.Helper()
	code, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(code)
}

func (r *rig) testConfinement(t *testing.T) {
	t.Setenv("COFFERDAM_CANARY", "from the server")
	seen := map[string]bool{}
	for range 2 {
		before := time.Now()
		_, out := r.python(t, script(t, "look_around.py"), func(req *Request) { req.Call.Job.Run.Stdin = r.env.Scratch })
		var got struct {
			Privileged                        bool
			Interfaces, Leftovers, Randomness []string
			Canary, RootWritable, HostFolder  bool
			Time                              int64
		}
		if err := json.Unmarshal([]byte(out), &got); err != nil {
			t.Fatalf("%v in %q", err, out)
		}
		if got.Privileged || !slices.Equal(got.Interfaces, []string{"lo"}) || len(got.Leftovers) > 0 || got.Canary || got.RootWritable || got.HostFolder {
			t.Errorf("the code saw %+v", got)
		}
		if got.Time < before.Unix()-1 || got.Time > time.Now().Unix()+1 {
			t.Errorf("between %v and now, the guest's clock said %v", before, time.Unix(got.Time, 0))
		}
		for _, value := range got.Randomness {
			seen[value] = true
		}
	}
	if len(seen) != 4 {
		t.Errorf("two boxes drew %v", seen)
	}
}

func (r *rig) testBusyLoop(t *testing.T) {
	// Starting the job takes an unknown time, so the limit grows until it is enough.
	for cpu := time.Second; ; cpu *= 4 {
		report, out := r.python(t, script(t, "busy_loop.py"), func(req *Request) { req.CPU = cpu })
		started := out == "started\n"
		if report.Limit != wire.LimitCPU || report.CPU < cpu || report.PeakMemory < units.MiB || !started && cpu > time.Minute {
			t.Fatalf("got %+v and %q", report, out)
		}
		if started {
			return
		}
	}
}

func (r *rig) testCancelledStart(t *testing.T) {
	for _, after := range []time.Duration{0, 2 * time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(t.Context(), after)
		if b, err := r.starter.Start(ctx); err == nil {
			b.Destroy()
		}
		cancel()
	}
}

func (r *rig) testBulkData(t *testing.T) {
	var data bytes.Buffer
	for i := 0; data.Len() < units.MiB; i++ {
		fmt.Fprintf(&data, "%x\n", sha256.Sum256([]byte{byte(i), byte(i >> 8)}))
	}
	_, out := r.python(t, `print(open("in.txt").read(), end="")`, func(req *Request) {
		stream := wire.NewEntryStream(func(w *wire.EntryWriter) error {
			state := wire.State{Kind: wire.Regular, Mode: 0o644, Size: int64(data.Len())}
			_, err := w.Write(wire.Entry{Op: wire.OpPut, Path: "in.txt", State: state}, bytes.NewReader(data.Bytes()))
			return err
		})
		t.Cleanup(func() { stream.Close() })
		req.Call.Sources, req.Call.Job.Run.Workspace = []wire.Source{stream}, &wire.Workspace{}
		// The agent's report on changes comes as a file.
		req.Call.Save, req.Call.MaxSaved = func(string) (io.WriteCloser, error) { return nil, nil }, units.MiB
	})
	if out != data.String() {
		t.Errorf("sent %d bytes and got %d others, from %.99q on", data.Len(), len(out), out)
	}
}

func (r *rig) testKilledBox(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	b, err := r.starter.Start(ctx)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer b.Destroy()
	host := wire.NewHost(b.Stream())
	defer host.Close()
	b.Hurry(false)
	b.Hurry(true)
	if err := host.Wake(t.Context()); err != nil {
		t.Fatalf("a box did not outlive the context of its start: %v", err)
	}
	if !b.Runnable() {
		t.Error("a live box counts as killed")
	}
	// From the inside out, so that each is reaped by its own parent.
	for _, process := range slices.Backward(proctree.Descendants(os.Getpid())) {
		if name := proctree.ReadStatus(process.PID).Name(); name != "bwrap" && name != "sh" {
			_ = syscall.Kill(process.PID, syscall.SIGKILL)
		}
	}
	if b.Runnable() {
		t.Error("a box that has just been killed could be leased")
	}
	for _, ended := range []<-chan struct{}{b.Exited(), host.Dead()} {
		select {
		case <-ended:
		case <-time.After(patience):
			t.Fatal("the box still counts as alive")
		}
	}
	b.Destroy()
	b.Hurry(true)
}

func (r *rig) testLimits(t *testing.T) {
	for limit, file := range map[wire.Limit]string{
		wire.LimitMemory: "memory_hog.py", wire.LimitProcesses: "thread_hog.py", wire.LimitDisk: "disk_filler.py",
		wire.LimitFiles: "descriptor_hog.py", wire.LimitOutput: "output_flood.py",
	} {
		report, out := r.python(t, script(t, file), nil)
		if report.Limit != limit || !strings.HasPrefix(out, "started\n") {
			t.Errorf("%s: got %+v and %.200q", file, report, out)
		}
	}
}

func (r *rig) testLease(t *testing.T) {
	l, err := r.Hold(t.Context(), job("suite", wire.Python, ""))
	if err != nil {
		t.Fatal(err)
	}
	do := func(code string, cpu time.Duration) (Report, string) {
		t.Helper()
		var out bytes.Buffer
		req := job("suite", wire.Python, code)
		req.Timeout, req.CPU, req.Call.Stdout, req.Call.Stderr, req.Call.MaxOutput = patience, cpu, &out, &out, units.MiB
		report, err := l.Do(t.Context(), req)
		if err != nil || !report.Alive {
			t.Fatalf("%s: got %+v, %v, after %q", code, report, err, &out)
		}
		return report, out.String()
	}
	do(`import subprocess, time; kept = 42; spinner = subprocess.Popen(["sh", "-c", "while :; do :; done"])`, 0)
	// The box is frozen a moment after its answer.
	time.Sleep(frozenInterval / 2)
	before := l.lease.box.Usage().CPU
	time.Sleep(frozenInterval)
	if used := l.lease.box.Usage().CPU - before; used > frozenCPU/2 {
		t.Errorf("the box used %v between jobs", used)
	}
	var clock int64
	thawed := time.Now()
	_, out := do("print(kept, spinner.poll(), int(time.time() * 1000)); spinner.kill()", 0)
	if _, err := fmt.Sscanf(out, "42 None %d", &clock); err != nil || clock < thawed.UnixMilli()-1200 || clock > time.Now().UnixMilli()+100 {
		t.Errorf("at %d the next job said %q", thawed.UnixMilli(), out)
	}
	if report, _ := do("while True: pass", time.Second/2); report.Limit != wire.LimitCPU {
		t.Errorf("a busy loop got %+v", report)
	}
	if _, out := do("print(kept)", 0); out != "42\n" {
		t.Errorf("after an interrupt: %q", out)
	}
	time.Sleep(frozenInterval / 10)
	r.release(t, l)
}

// release returns once nothing is left of the box.
func (r *rig) release(t *testing.T, l *Lease) {
	t.Helper()
	l.Release()
	for began := time.Now(); len(proctree.Descendants(os.Getpid())) > 0 || !isClosed(l.lease.box.agent.Dead()); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatal("the frozen box was not destroyed")
		}
	}
	l.lease.box.Destroy() // waits for its files to go
}
