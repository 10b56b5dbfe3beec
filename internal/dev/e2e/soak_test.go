//go:build soak

package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

var soakCalls = flag.Int64("soak.calls", 2000, "how many calls the soak makes")

const (
	soakClients, soakSubjects = 16, 4
	// One VM is killed for about every soakKillEvery calls, and one call in
	// soakCancelEvery is cancelled.
	soakKillEvery, soakCancelEvery = 25, 20
	// The first soakHolders subjects also use a session, all under the same name.
	soakHolders, soakSession = 2, "work"
	soakSeed                 = 1
)

// A soak drives one server. Every call carries a mark of its own.
type soak struct {
	server  *harness.Server
	metrics string
	root    string
	site    string
	clients []soakClient
	// faults says whether boxes are killed and calls cancelled.
	faults bool
	// waiting is how many boxes a server at rest has.
	waiting int

	mu       sync.Mutex
	answered map[string]string // marks by call ID
	tally    map[string]int
	waits    []time.Duration
}

type soakClient struct {
	*harness.Client
	subject int
}

func newSoak(t *testing.T, clients int, config string) *soak {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, "<title>Soak</title><p>%s</p>", strings.TrimPrefix(r.URL.Path, "/"))
	}))
	t.Cleanup(site.Close)
	k := &soak{root: t.TempDir(), site: site.URL, waiting: 2, answered: map[string]string{}, tally: map[string]int{}}
	k.server = harness.HTTP(t, harness.Options{
		Config: "version = 1\nmax_running = 3\n" + strings.ReplaceAll(config, "ROOT", k.root),
		Args:   []string{"--pool", "2", "--timeout", "2m", "--sessions", "1", "--allow-host", site.Listener.Addr().String(), k.root},
	})
	k.metrics = k.server.Home.Token(t, "--scope", "metrics")
	for i := range clients {
		token := k.server.Home.Token(t, "--subject", fmt.Sprint("subject-", i%soakSubjects))
		revision := []string{harness.Legacy, harness.Modern}[i/soakSubjects%2]
		k.clients = append(k.clients, soakClient{k.server.Connect(t, harness.Token(token), harness.Revision(revision)), i % soakSubjects})
	}
	k.server.WaitReady(t)
	return k
}

func TestSoak(t *testing.T) {
	k := newSoak(t, soakClients, errandsConfig(t))
	errands := newErrands(t, k)
	k.faults = true
	began, calls := time.Now(), *soakCalls
	errands.during(t, func() { k.round(t, 0, calls/10) })
	first := k.census(t)
	errands.during(t, func() { k.round(t, calls/10, calls) })
	last := k.census(t)
	t.Logf("%d calls in %v: %v", calls, time.Since(began).Round(time.Second), k.tally)
	t.Logf("after %d calls: %+v", calls/10, first)
	t.Logf("after %d calls: %+v", calls, last)
	if last.Processes != first.Processes || last.Files != first.Files || last.Descriptors > first.Descriptors || last.Goroutines > first.Goroutines {
		t.Error("something leaked")
	}
	if last.MemoryMiB > 1.2*first.MemoryMiB {
		t.Error("the server's memory grew by more than 20%")
	}
	if k.tally["lost with its VM"] > k.tally["VMs killed"] || k.tally["lost with its VM"] == 0 || k.tally["cancelled"] == 0 {
		t.Error("calls were lost without a kill, or the faults never bit")
	}
	if k.tally["found its session's state"] == 0 {
		t.Error("no session lasted")
	}
	k.checkAudit(t)
	errands.check(t)
	k.checkIdleVMs(t)

	processes, folders := proctree.Descendants(k.server.PID), poolFolders(t, k.server)
	if code, left := k.server.Stop(t), poolExisting(folders); code != 0 || len(left) > 0 {
		t.Errorf("the server ended with %d and left %v", code, left)
	}
	poolAwaitGone(t, processes)
}

// round makes the calls numbered from up to end, and then ends the sessions.
func (k *soak) round(t *testing.T, from, end int64) {
	var next atomic.Int64
	next.Store(from)
	var clients sync.WaitGroup
	for _, c := range k.clients {
		clients.Go(func() {
			for n := next.Add(1); n <= end && !t.Failed(); n = next.Add(1) {
				random := rand.New(rand.NewPCG(soakSeed, uint64(n)))
				if vmms := k.victims(); random.IntN(soakKillEvery) == 0 && len(vmms) > 0 {
					_ = syscall.Kill(vmms[random.IntN(len(vmms))].PID, syscall.SIGKILL)
					k.count("VMs killed")
				}
				k.call(t, c, fmt.Sprintf("mark%dend", n), random)
			}
		})
	}
	clients.Wait()
	if t.Failed() {
		t.FailNow()
	}
	for _, c := range k.clients[:min(soakHolders, len(k.clients))] {
		c.Call(t, "run_code", harness.Args{"session": soakSession, "end_session": true, "code": fmt.Sprint("# after call ", end, " of ", c.subject)})
	}
}

// boxes returns the outermost process of each box, with the CPU time of all in it.
func (k *soak) boxes() (boxes []proctree.Process) {
	for _, pid := range slices.Sorted(slices.Values(proctree.Children(k.server.PID))) {
		// The server's other children are the jails' wardens, which have none of their own.
		if box, alive := proctree.Read(pid); alive && len(proctree.Children(pid)) > 0 {
			for _, inner := range proctree.Descendants(pid) {
				box.CPU += inner.CPU
			}
			boxes = append(boxes, box)
		}
	}
	return boxes
}

// victims are what may be killed: the VMMs, or whole boxes where there are none.
func (k *soak) victims() []proctree.Process {
	if !k.faults {
		return nil
	}
	if vmms := poolVMMs(k.server); len(vmms) > 0 {
		return vmms
	}
	return k.boxes()
}

func (k *soak) count(what string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tally[what]++
}

func (k *soak) call(t *testing.T, c soakClient, mark string, random *rand.Rand) {
	tool, args, want := "run_code", harness.Args{}, tools.OK
	switch n := random.IntN(100); {
	case n < 20 && c.subject < soakHolders:
		// A one-shot call that met this file would fail.
		args["code"] = fmt.Sprintf("open('f', 'a').write('%d'); steps = globals().get('steps', '') + '%[1]d'; print(%q, steps, open('f').read())", c.subject, mark)
		args["session"], args["end_session"] = soakSession, n == 0
	case n < 35:
		args["code"] = fmt.Sprintf("open('f', 'x').write('1'); print(%q)", mark)
	case n < 45:
		args["language"], args["code"] = "bash", "echo "+mark
	case n < 50:
		args["language"], args["code"] = "javascript", fmt.Sprintf("console.log(%q)", mark)
	case n < 58:
		args["code"], want = fmt.Sprintf("import sys; sys.exit(%q)", mark), tools.Failed
	case n < 60:
		args["code"], want = fmt.Sprintf("import os; print(%q)\nwhile True: os.dup(0)", mark), tools.Limit
	case n < 62:
		args["code"] = fmt.Sprintf("import http.client as h; c = h.HTTPConnection(%q); c.request('GET', '/%s'); print(c.getresponse().read())",
			strings.TrimPrefix(k.site, "http://"), mark)
	case n < 85:
		tool, args["path"] = "read_file", mark
		if err := os.WriteFile(filepath.Join(k.root, mark), []byte(mark), 0o600); err != nil {
			t.Error(err)
		}
	default:
		tool, args["url"] = "fetch_url", k.site+"/"+mark
	}
	ctx := t.Context()
	if random.IntN(soakCancelEvery) == 0 && k.faults {
		// It is cancelled in the queue or in its VM, as chance has it.
		session, inSession := args["session"]
		tool, args = "run_code", harness.Args{"code": "import time; time.sleep(99) # " + mark}
		if inSession {
			args["session"] = session
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(200+random.IntN(4000))*time.Millisecond)
		defer cancel()
	}

	began := time.Now()
	r, err := c.Try(ctx, tool, args)
	switch shown := strings.Join(r.Blocks(), ""); {
	case err != nil && ctx.Err() != nil:
		k.count("cancelled")
		return
	case err != nil:
		t.Errorf("%s got no answer: %v", mark, err)
	case strings.Count(shown, "mark") != strings.Count(shown, mark):
		t.Errorf("%s got another call's answer: %s", mark, r.Text)
	case r.Meta.Outcome == tools.Error && k.faults && strings.Contains(r.Text, "box stopped"):
		k.count("lost with its VM")
	case r.Meta.Outcome == want && strings.Contains(shown, mark):
		k.count(string(want))
		if args["session"] != nil {
			k.checkSession(t, c, r)
		}
	default:
		t.Errorf("%s: %s %v got %s: %s", mark, tool, args, r.Meta.Outcome, r.Text)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if other, twice := k.answered[r.Meta.CallID]; twice {
		t.Errorf("%s and %s got the same answer", mark, other)
	}
	k.answered[r.Meta.CallID] = mark
	k.waits = append(k.waits, time.Since(began))
}

// checkSession reads the subject's digit once for each step so far, in a variable and
// in a file. A step that was cancelled counts, but wrote none.
func (k *soak) checkSession(t *testing.T, c soakClient, r harness.Result) {
	var mark, variable, file string
	fmt.Sscan(r.Content(), &mark, &variable, &file)
	switch step := r.Meta.Session; {
	case strings.Trim(variable+file, fmt.Sprint(c.subject)) != "":
		t.Errorf("subject %d found another's state: %s", c.subject, r.Text)
	case step == nil || variable != file || len(variable) > step.Call || !k.faults && len(variable) != step.Call:
		t.Errorf("the state does not fit the step %+v: %s", step, r.Text)
	case len(variable) > 1:
		k.count("found its session's state")
	case !strings.Contains(r.Text, "new session"):
		t.Errorf("a session came back empty in silence: %s", r.Text)
	}
}

// A soakCensus is what the server holds while no call runs.
type soakCensus struct {
	Processes, Descriptors, Goroutines, Files int
	MemoryMiB                                 float64
}

func (k *soak) census(t *testing.T) soakCensus {
	harness.Eventually(t, "the server is at rest", func() bool {
		before := k.boxes()
		time.Sleep(3 * time.Second)
		idle := func(now, was proctree.Process) bool {
			return now.PID == was.PID && now.CPU-was.CPU < 50*time.Millisecond
		}
		return len(before) == k.waiting && slices.EqualFunc(k.boxes(), before, idle) && poolMetric(t, k.server, k.metrics, "cofferdam_pool_running") == 0
	})
	// How many connections the clients keep open is chance, and each costs the
	// server a descriptor and a goroutine.
	http.DefaultTransport.(*http.Transport).CloseIdleConnections()
	time.Sleep(time.Second)
	// How many stubs gVisor has made depends on what the box has rehearsed.
	isStub := func(p proctree.Process) bool { return proctree.ReadStatus(p.PID).Name() == "exe" }
	census := soakCensus{
		Processes:   len(slices.DeleteFunc(proctree.Descendants(k.server.PID), isStub)),
		Descriptors: int(poolMetric(t, k.server, k.metrics, "process_open_fds")),
		MemoryMiB:   float64(int(poolMetric(t, k.server, k.metrics, "process_resident_memory_bytes"))>>16) / 16,
	}
	// Answering a scrape takes goroutines too. One time in ten they are more, or fewer.
	goroutines := make([]int, 21)
	for i := range goroutines {
		goroutines[i] = int(poolMetric(t, k.server, k.metrics, "go_goroutines"))
	}
	slices.Sort(goroutines)
	census.Goroutines = goroutines[len(goroutines)/2]
	for _, folder := range poolFolders(t, k.server) {
		census.Files++
		if inside, _ := os.ReadDir(folder); !strings.HasPrefix(folder, "/sys/") {
			census.Files += len(inside)
		}
	}
	return census
}

// checkAudit finds each answered call on record once, and no call twice.
func (k *soak) checkAudit(t *testing.T) {
	missing, recorded := maps.Clone(k.answered), map[string]bool{}
	for _, record := range k.server.Home.Records(t) {
		if !strings.HasPrefix(record.Subject, "subject-") {
			continue
		}
		arguments := string(record.Arguments)
		if mark, answered := missing[record.CallID]; recorded[arguments] || answered && !strings.Contains(arguments, mark) {
			t.Errorf("recorded twice, or under another call's ID: %s", arguments)
		}
		recorded[arguments] = true
		delete(missing, record.CallID)
	}
	if len(missing) > 0 {
		t.Errorf("answered but not on record: %v", missing)
	}
}

// checkIdleVMs lets the waiting VMs wait, and then asks one for the time.
func (k *soak) checkIdleVMs(t *testing.T) {
	const wait = 30 * time.Second
	before := k.boxes()
	time.Sleep(wait)
	for i, vmm := range k.boxes() {
		share := float64(vmm.CPU-before[i].CPU) / float64(wait)
		t.Logf("a waiting VM used %.2f%% of a core", 100*share)
		if vmm.PID != before[i].PID || share >= 0.01 {
			t.Error("a waiting VM was replaced, or used 1% of a core")
		}
	}
	earliest := time.Now().Add(-time.Second)
	r := k.clients[0].Call(t, "run_code", harness.Args{"code": "import time; print(int(time.time()))"}).Want(t, tools.OK)
	var seconds int64
	if _, err := fmt.Sscan(r.Content(), &seconds); err != nil || !r.Meta.Warm || seconds < earliest.Unix() || seconds > time.Now().Unix()+1 {
		t.Errorf("at %v a VM that had waited said %s", time.Now().Unix(), r.Content())
	}
}
