package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// An environment is what the agent knows of the packages that the host attaches.
type environment struct {
	// disk is a VM's device for it.
	disk string
	// trees holds a jail's unpacked environments, to which no path leads.
	trees *os.File
	// placed is nil until the environment is mounted.
	placed map[string]bool
}

// prepare makes the place for an environment, before any code runs.
func (e *environment) prepare(inJail bool) (err error) {
	if inJail {
		// The code is the agent's user here, so only a mount can keep it out.
		if e.trees, err = os.OpenFile(wire.TreesDir, unix.O_PATH, 0); err == nil {
			err = mount{"tmpfs", wire.TreesDir, "tmpfs", unix.MS_RDONLY | harmless, ""}.do()
		}
		return err
	}
	return errors.Join(os.Mkdir(filepath.Dir(wire.PackedDir), 0o700), os.Mkdir(wire.PackedDir, 0o700))
}

// mountEnvironment does what is still to do of a job's wishes.
func (b *box) mountEnvironment(wanted *wire.Environment) error {
	if wanted == nil {
		return nil
	}
	if b.environment.placed == nil {
		if err := b.overlayEnvironment(wanted.Tree); err != nil {
			return fmt.Errorf("mount the environment: %w", err)
		}
		b.environment.placed = map[string]bool{}
	}
	return each(wanted.Mounts, func(m wire.Mount) error {
		if err := b.place(m); err != nil {
			return fmt.Errorf("put the environment's %s at %s: %w", m.From, m.To, err)
		}
		return nil
	})
}

func (b *box) overlayEnvironment(tree string) error {
	const upper, work = scratchDir + "/changed", scratchDir + "/changing"
	lower, options := wire.PackedDir, ""
	switch {
	case b.inJail():
		lower, options = fmt.Sprintf("/proc/self/fd/%d/%s", b.environment.trees.Fd(), tree), ",userxattr"
	case b.boot.GVisor(): // The host has had it mounted.
	default:
		// Without this a folder of packages could not be renamed.
		options = ",redirect_dir=on"
		if err := (mount{b.environment.disk, lower, "erofs", unix.MS_RDONLY | harmless, ""}).do(); err != nil {
			return err
		}
	}
	if err := errors.Join(makeCodeDir(upper), os.MkdirAll(work, 0o700)); err != nil {
		return err
	}
	err := mount{"overlay", wire.EnvironmentDir, "overlay", harmless, "lowerdir=" + lower + ",upperdir=" + upper + ",workdir=" + work + options}.do()
	if errors.Is(err, unix.ENODEV) {
		return errors.New("this image's kernel has no overlay file system; run `cofferdam image build --force`")
	}
	return err
}

// place follows no link, which an install script or a session's code may have made.
func (b *box) place(m wire.Mount) error {
	from, to := filepath.Join(wire.EnvironmentDir, m.From), filepath.Clean(m.To)
	if !filepath.IsAbs(to) {
		to = filepath.Join(workDir, to)
	}
	// The host cannot know which folders the installers filled.
	if _, err := os.Lstat(from); b.environment.placed[to] || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	existing := to
	for _, err := os.Lstat(existing); err != nil; _, err = os.Lstat(existing) {
		existing = filepath.Dir(existing)
	}
	for _, path := range []string{from, existing} {
		if resolved, err := filepath.EvalSymlinks(path); err != nil {
			return err
		} else if resolved != path {
			return fmt.Errorf("%s is a link, or is in one", path)
		}
	}
	if err := makeCodeDir(to); err != nil {
		return err
	}
	if err := bind(from, to).do(); err != nil {
		return err
	}
	b.environment.placed[to] = true
	if name, inWork := strings.CutPrefix(to, workDir+"/"); inWork {
		b.workdir(&b.work).Cover(name)
	}
	return nil
}
