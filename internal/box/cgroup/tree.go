// Package cgroup caps and meters each box from the host, with cgroups v2 or
// v1. It trusts the kernel's files, and writes only beneath the cgroup that the
// server was started in, so the server's own limits still hold.
//
// Where cgroups cannot be written there is no Tree. A nil Tree and a nil Group
// are valid and do nothing.
package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/dirlock"
)

// A server owns the cgroup prefix+ID, its marker, and prefix+ID+"."+name for
// each box. Boxes are the server's siblings rather than one subtree, because
// CPU priority only ranks siblings, and a waiting box must yield to the server.
const prefix = "cofferdam-"

// A Tree makes the groups of one server.
type Tree struct {
	layout
	name string
	// markers stay locked while the server lives, which tells a sweeper that its
	// groups are in use.
	markers []*os.File
	// moved says that the server stepped into its marker; see delegate.
	moved bool
}

// Open prepares the server's cgroup for boxes and removes what dead servers
// left there. If it cannot, it logs why and returns nil.
func Open(log *slog.Logger) *Tree {
	t, err := open()
	if err != nil {
		log.Info("no cgroups: boxes are capped by their own size and by rlimits", "why", err)
	}
	return t
}

// Probe returns "v1" or "v2", or why Open would return nil.
func Probe() (string, error) {
	t, err := open()
	if err != nil {
		return "", err
	}
	defer t.Close()
	if t.unified {
		return "v2", nil
	}
	return "v1", nil
}

func open() (*Tree, error) {
	l, err := ownLayout()
	if err != nil {
		return nil, err
	}
	t := &Tree{layout: l, name: prefix + strings.ToLower(rand.Text()[:10])}
	if err = t.claim(); err == nil && t.unified {
		err = t.delegate()
	}
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("%w; to give the server a cgroup, run it as a systemd unit with Delegate=yes, "+
			"or under `systemd-run --user --scope -p Delegate=yes`", err)
	}
	for _, parent := range t.parents() {
		sweep(parent)
	}
	return t, nil
}

// claim makes and locks the marker in each hierarchy.
func (t *Tree) claim() error {
	for _, parent := range t.parents() {
		marker, err := dirlock.Claim(filepath.Join(parent, t.name))
		if err != nil {
			return err
		}
		t.markers = append(t.markers, marker)
	}
	return nil
}

// delegate hands the controllers down to the boxes. Under v2 a cgroup cannot
// both do that and hold processes, so the server steps into its marker.
func (t *Tree) delegate() error {
	marker := filepath.Join(t.memory, t.name)
	if _, err := os.Stat(filepath.Join(marker, "cgroup.kill")); err != nil {
		return errors.New("cgroups v2 are used only from Linux 5.14 on")
	}
	if !slices.Contains(fields(t.memory, "cgroup.controllers"), "memory") {
		return fmt.Errorf("%s lacks the memory controller", t.memory)
	}
	err := t.setControllers("+")
	if !errors.Is(err, unix.EBUSY) {
		return err
	}
	self := strconv.Itoa(os.Getpid())
	if !slices.Equal(fields(t.memory, "cgroup.procs"), []string{self}) {
		return fmt.Errorf("the server shares %s with other processes", t.memory)
	}
	if err := write(marker, "cgroup.procs", self); err != nil {
		return err
	}
	t.moved = true
	return t.setControllers("+")
}

func (t *Tree) setControllers(sign string) error {
	var changes []string
	for _, c := range fields(t.memory, "cgroup.controllers") {
		if c == "memory" || c == "pids" || c == "cpu" {
			changes = append(changes, sign+c)
		}
	}
	return write(t.memory, "cgroup.subtree_control", strings.Join(changes, " "))
}

// Close undoes Open, once every Group is removed. What it cannot remove is left
// to the next server's sweep.
func (t *Tree) Close() {
	if t == nil {
		return
	}
	if t.moved {
		_ = t.setControllers("-")
		_ = write(t.memory, "cgroup.procs", strconv.Itoa(os.Getpid()))
	}
	for _, marker := range t.markers {
		_ = unix.Rmdir(marker.Name())
		_ = marker.Close()
	}
	t.markers, t.moved = nil, false
}

// sweep removes the groups under parent whose marker nobody holds. It kills
// nothing: the kernel refuses to remove a group that has a process.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		owner, _, _ := strings.Cut(entry.Name(), ".")
		dirlock.IfAbandoned(filepath.Join(parent, owner), func() {
			_ = unix.Rmdir(filepath.Join(parent, entry.Name()))
		})
	}
}
