//go:build cluster

package cluster

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
)

// These addresses exist only in the test's own namespaces.
const (
	bridgeIP = "10.77.0.1"
	siteAddr = bridgeIP + ":8000"
	front    = "127.0.0.1:8080"
)

// A host is a network namespace on the bridge, which runs one program at a time.
type host struct {
	t        *testing.T
	name, ip string
	// holder is the process that keeps the namespace.
	holder  string
	command func() *exec.Cmd
	running *exec.Cmd
	log     *os.File
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, line string) {
	t.Helper()
	words := strings.Fields(line)
	if out, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", line, err, out)
	}
}

// background starts a program that ends with the test.
func background(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	must(t, cmd.Start())
	t.Cleanup(func() {
		cmd.Process.Signal(syscall.SIGTERM)
		cmd.Wait()
	})
	return cmd
}

func makeBridge(t *testing.T) {
	if interfaces, _ := net.Interfaces(); len(interfaces) == 0 || interfaces[0].Flags&net.FlagUp != 0 {
		t.Fatal("this changes the network, so it needs a new namespace; use make test-cluster")
	}
	run(t, "ip link set lo up")
	run(t, "ip link add bridge0 up type bridge")
	run(t, "ip address add "+bridgeIP+"/24 dev bridge0")
}

func newHost(t *testing.T, name string, number int) *host {
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	h := &host{t: t, name: name, ip: fmt.Sprint("10.77.0.", number), holder: strconv.Itoa(background(t, holder).Process.Pid)}
	run(t, "ip link add "+name+" up master bridge0 type veth peer name eth0 netns "+h.holder)
	for _, step := range []string{"link set lo up", "link set eth0 up", "address add " + h.ip + "/24 dev eth0"} {
		run(t, "nsenter --net --target "+h.holder+" ip "+step)
	}
	var err error
	h.log, err = os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() {
		if log, _ := os.ReadFile(h.log.Name()); t.Failed() {
			t.Logf("the end of %s's log:\n%s", name, log[max(0, len(log)-2500):])
		}
		h.log.Close()
	})
	return h
}

func (h *host) start() {
	program := h.command()
	cmd := exec.Command("nsenter", append([]string{"--net", "--target", h.holder, program.Path}, program.Args[1:]...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = program.Env, h.log, h.log
	h.running = background(h.t, cmd)
}

func (h *host) stop(signal syscall.Signal) {
	h.running.Process.Signal(signal)
	if err := h.running.Wait(); err != nil && signal == syscall.SIGTERM {
		h.t.Errorf("%s: %v", h.name, err)
	}
}

// cutOff drops the host's packets for a while, with no word to either end.
func (h *host) cutOff(d time.Duration) {
	run(h.t, "ip link set "+h.name+" nomaster")
	time.Sleep(d)
	run(h.t, "ip link set "+h.name+" master bridge0")
}

type replica struct {
	*host
	home *harness.Home
}

// awaitReady also gives the balancer time to see it.
func (r replica) awaitReady() {
	client := &http.Client{Timeout: 5 * time.Second}
	harness.Eventually(r.t, r.name+" is ready", func() bool {
		time.Sleep(100 * time.Millisecond)
		resp, err := client.Get("http://" + r.ip + ":8765/readyz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	time.Sleep(2 * time.Second)
}

// A rig is three replicas with a home each, and the home of their operator.
type rig struct {
	admin    *harness.Home
	valkey   *host
	replicas []replica
}

func newRig(t *testing.T, config string) *rig {
	g := &rig{admin: harness.NewHome(t), valkey: newHost(t, "valkey", 2)}
	data := t.TempDir()
	g.valkey.command = func() *exec.Cmd {
		return exec.Command("valkey-server", "--bind", g.valkey.ip, "--dir", data, "--requirepass", "secret", "--appendonly", "yes", "--appendfsync", "always", "--save", "")
	}
	g.valkey.start()
	harness.Eventually(t, "Valkey listens", func() bool {
		conn, err := net.Dial("tcp", g.valkey.ip+":6379")
		return err == nil && conn.Close() == nil
	})

	config = "state = 'valkey://:secret@" + g.valkey.ip + "'\n" + config
	g.admin.Token(t) // which makes the keys
	g.admin.WriteConfig(t, config)
	keys, err := os.ReadFile(filepath.Join(g.admin.Dir, "issuer", "keys.json"))
	must(t, err)
	balancer := `defaults
	mode http
	timeout connect 2s
	timeout check 5s
	timeout client 5m
	timeout server 5m
listen cofferdam
	bind ` + front + `
	balance roundrobin
	option redispatch
	option httpchk
	http-check send meth GET uri /readyz ver HTTP/1.1 hdr host localhost
	default-server check inter 500ms fall 2 rise 1
`
	for n := range 3 {
		home := harness.NewHome(t)
		r := replica{newHost(t, fmt.Sprint("replica", n), 10+n), home}
		home.WriteConfig(t, config)
		must(t, os.Mkdir(filepath.Join(home.Dir, "issuer"), 0o700))
		must(t, os.WriteFile(filepath.Join(home.Dir, "issuer", "keys.json"), keys, 0o600))
		r.command = func() *exec.Cmd {
			return home.Command(t, "serve", "--http", "0.0.0.0:8765", "--behind-proxy", "--pool", "1")
		}
		r.start()
		g.replicas = append(g.replicas, r)
		balancer += fmt.Sprintf("\tserver %s %s:8765\n", r.name, r.ip)
	}
	file := filepath.Join(t.TempDir(), "haproxy.cfg")
	must(t, os.WriteFile(file, []byte(balancer), 0o600))
	background(t, exec.Command("haproxy", "-db", "-f", file))
	g.awaitReady()
	return g
}

func (g *rig) awaitReady() {
	for _, r := range g.replicas {
		r.awaitReady()
	}
}
