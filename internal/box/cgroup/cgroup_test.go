package cgroup

import (
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindLayout(t *testing.T) {
	const (
		v2     = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		hybrid = "31 25 0:27 / /cg/unified rw - cgroup2 cgroup2 rw\n" +
			"32 25 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n" +
			"33 25 0:29 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
			"34 25 0:30 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n"
	)
	for name, c := range map[string]struct {
		membership, mounts string
		want               layout
	}{
		"v2": {"0::/a:b.service\n", v2, layout{true,
			"/sys/fs/cgroup/a:b.service", "/sys/fs/cgroup/a:b.service", "/sys/fs/cgroup/a:b.service", "/sys/fs/cgroup/a:b.service"}},
		"hybrid, in a container": {"4:memory:/docker/a/x\n3:cpuset:/s\n2:cpu,cpuacct:/\n0::/\n", hybrid,
			layout{memory: "/cg/memory/x", cpu: "/cg/cpu,cpuacct", cpuacct: "/cg/cpu,cpuacct"}},
		"outside the mounted part": {"4:memory:/docker/ab\n2:cpu,cpuacct:/\n", hybrid, layout{}},
		"outside the namespace":    {"0::/../other\n", v2, layout{}},
		"not mounted":              {"0::/\n", "", layout{}},
	} {
		got, err := findLayout(c.membership, c.mounts)
		if got != c.want || (err != nil) != (c.want == layout{}) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestWithoutCgroupsCommandsStillRun(t *testing.T) {
	var tree *Tree
	defer tree.Close()
	g := newGroup(t, tree, "box", Limits{Memory: 1})
	g.Hurry(false)
	if err := run(g, "true"); err != nil || g.Usage() != (Usage{}) {
		t.Fatalf("got %v and %+v", err, g.Usage())
	}
}

// onThisHost runs test against the kernel's cgroups. Where they cannot be
// written, what there is to check is that the reason names the cure.
func onThisHost(t *testing.T, test func(*Tree)) {
	t.Helper()
	version, err := Probe()
	tree := Open(slog.New(slog.DiscardHandler))
	t.Cleanup(tree.Close)
	if err != nil {
		if tree != nil || !strings.Contains(err.Error(), "Delegate=yes") && !strings.Contains(err.Error(), "mounted") {
			t.Fatalf("got tree %v beside %v", tree, err)
		}
		t.Log("no cgroups:", err)
		return
	}
	t.Log("cgroups", version)
	test(tree)
}

func newGroup(t *testing.T, tree *Tree, name string, limits Limits) *Group {
	t.Helper()
	g, err := tree.New(name, limits)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := g.Remove(); err != nil {
			t.Error(err)
		}
	})
	return g
}

func run(g *Group, script string) error {
	cmd := exec.Command("sh", "-c", script)
	if err := g.Start(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}

func TestMemoryCap(t *testing.T) {
	const hog = "dd if=/dev/zero of=/dev/null bs=48M count=1"
	onThisHost(t, func(tree *Tree) {
		tight := newGroup(t, tree, "tight", Limits{Memory: 16 << 20})
		if err := run(tight, hog); err == nil || tight.Usage().OOMKills == 0 {
			t.Errorf("over the cap: got %v and %+v", err, tight.Usage())
		}
		roomy := newGroup(t, tree, "roomy", Limits{Memory: 128 << 20})
		err := run(roomy, hog)
		if u := roomy.Usage(); err != nil || u.OOMKills > 0 || u.PeakMemory < 48<<20 || u.CPU <= 0 {
			t.Errorf("under the cap: got %v and %+v", err, u)
		}
	})
}

func TestProcessCap(t *testing.T) {
	const forks = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 600 & done"
	onThisHost(t, func(tree *Tree) {
		if err := run(newGroup(t, tree, "tight", Limits{Processes: 8}), forks); err == nil {
			t.Error("twelve processes fitted a cap of eight")
		}
		if err := run(newGroup(t, tree, "roomy", Limits{Processes: 32}), forks); err != nil {
			t.Error(err)
		}
	})
}

func TestRemoveKillsStragglersAndSparesTheServer(t *testing.T) {
	onThisHost(t, func(tree *Tree) {
		g := newGroup(t, tree, "box", Limits{})
		cmd := exec.Command("sleep", "600")
		if err := g.Start(cmd); err != nil {
			t.Fatal(err)
		}
		for _, dir := range g.parents() {
			if members := fields(dir, "cgroup.procs"); len(members) != 1 {
				t.Errorf("%s holds %v, want only the command", dir, members)
			}
		}
		if err := g.Remove(); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
			t.Errorf("the command ended with %v", err)
		}
	})
}

func TestHurry(t *testing.T) {
	onThisHost(t, func(tree *Tree) {
		g := newGroup(t, tree, "box", Limits{})
		priority := func() string {
			return strings.Join(append(fields(g.cpu, "cpu.weight"), fields(g.cpu, "cpu.shares")...), " ")
		}
		usual := priority()
		g.Hurry(false)
		if usual != "" && priority() == usual {
			t.Errorf("an unhurried group kept the priority %s", usual)
		}
		g.Hurry(true)
		if priority() != usual {
			t.Errorf("a hurried group has the priority %s, want %s", priority(), usual)
		}
	})
}

func TestSweepRemovesOnlyWhatDeadServersLeft(t *testing.T) {
	onThisHost(t, func(tree *Tree) {
		live := newGroup(t, tree, "box", Limits{})
		dead := filepath.Join(tree.memory, tree.name+"dead")
		for _, dir := range []string{dead, dead + ".box"} {
			if err := os.Mkdir(dir, 0o700); err != nil {
				t.Fatal(err)
			}
		}
		sweep(tree.memory)
		for _, dir := range []string{dead, dead + ".box"} {
			if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("%s survived: %v", dir, err)
			}
		}
		if _, err := os.Stat(live.memory); err != nil {
			t.Errorf("a live server's empty group was swept: %v", err)
		}
	})
}
