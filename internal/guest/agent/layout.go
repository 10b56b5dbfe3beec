package agent

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// Where things are. All that the code can write, but /dev/shm, is on the scratch disk.
const (
	workDir    = "/work"
	homeDir    = "/home/user"
	scratchDir = "/run/scratch"
	scriptDir  = "/run/cofferdam"
	codeDir    = "/run/code"
	// figureDir holds the plots that the code has shown.
	figureDir = "/var/tmp/figures"

	userID = 1000
)

//go:embed scripts/*.py scripts/*.js scripts/*.sh
var scripts embed.FS

const harmless = unix.MS_NOSUID | unix.MS_NODEV

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func (m mount) do() error {
	if _, err := os.Lstat(m.target); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
	}
	if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
	}
	return nil
}

func bind(source, target string) mount {
	return mount{source: source, target: target, flags: unix.MS_BIND}
}

// readOnly changes one mount, which keeps only the given flags.
func readOnly(target string, flags uintptr) mount {
	return mount{target: target, flags: unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | flags}
}

// runMount holds the scripts and the code's own file.
func runMount() mount {
	return mount{"tmpfs", "/run", "tmpfs", harmless, "mode=0755,size=16m,nr_inodes=256"}
}

// makeCodeDir makes the missing folders of a path, and gives them to the code.
func makeCodeDir(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := makeCodeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(path, 0o755), os.Lchown(path, userID, userID))
}

func layOut(boot wire.Boot) error {
	if err := each([]string{workDir, homeDir, "/tmp", "/var/tmp"}, func(dir string) error {
		if err := makeCodeDir(scratchDir + dir); err != nil {
			return err
		}
		return bind(scratchDir+dir, dir).do()
	}); err != nil {
		return err
	}
	if err := each([]mount{
		{"tmpfs", "/dev/shm", "tmpfs", harmless, fmt.Sprint("mode=1777,size=", boot.Memory)},
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID, "newinstance,ptmxmode=0666"},
	}, mount.do); err != nil {
		return err
	}
	return errors.Join(
		each([]string{workDir + "/" + wire.OutFolder, figureDir, homeDir + "/.cache/matplotlib"}, makeCodeDir),
		os.Mkdir(codeDir, 0o755), linkDevices(), installScripts(), copyFontCache(), limitDisk(boot.Disk))
}

func linkDevices() error {
	return each([][2]string{
		{"/proc/self/fd", "/dev/fd"}, {"pts/ptmx", "/dev/ptmx"},
		{"fd/0", "/dev/stdin"}, {"fd/1", "/dev/stdout"}, {"fd/2", "/dev/stderr"},
	}, func(link [2]string) error {
		if err := os.Symlink(link[0], link[1]); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
}

func installScripts() error {
	files, err := fs.Sub(scripts, "scripts")
	if err != nil {
		return err
	}
	unix.Umask(0o022)
	return os.CopyFS(scriptDir, files)
}

// copyFontCache spares matplotlib a scan of the fonts. It ignores a cache in a
// folder that it cannot write.
func copyFontCache() error {
	lists, _ := filepath.Glob("/var/cache/matplotlib/*.json")
	return each(lists, func(list string) error {
		content, err := os.ReadFile(list)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(homeDir, ".cache/matplotlib", filepath.Base(list)), content, 0o644)
	})
}
