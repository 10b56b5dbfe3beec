package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
)

// buildSpace is what the stock tree, its packages and its erofs take together.
const buildSpace = units.Size(4096 * units.MiB)

const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// CanBuild says what this host lacks for building the stock image. It does not
// try the network.
func (s *Store) CanBuild() error { return checkHost(s.dir, true) }

func checkHost(dir string, installsDebian bool) error {
	var missing []string
	need := func(err error, debianPackage string) {
		if err != nil {
			missing = append(missing, debianPackage)
		}
	}
	_, err := findTool("bwrap")
	need(err, "bubblewrap")
	_, err = findTool("mkfs.erofs")
	need(err, "erofs-utils")
	if installsDebian {
		_, err = findTool("mmdebstrap")
		need(err, "mmdebstrap")
		_, err = os.Stat(debianKeyring)
		need(err, "debian-archive-keyring")
	}
	if len(missing) > 0 {
		return fmt.Errorf("packages are missing; run `sudo apt-get install %s`", strings.Join(missing, " "))
	}
	return checkSpace(dir, buildSpace)
}

// findTool looks where the jail will, whatever the user's PATH.
func findTool(name string) (path string, err error) {
	for dir := range strings.SplitSeq(jailPath, ":") {
		if path, err = exec.LookPath(filepath.Join(dir, name)); err == nil {
			break
		}
	}
	return path, err
}

// checkSpace looks at the disk that dir is on, or would be.
func checkSpace(dir string, need units.Size) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); errors.Is(err, fs.ErrNotExist) {
		return checkSpace(filepath.Dir(dir), need)
	} else if err != nil {
		return &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if free := units.Size(stat.Bavail) * units.Size(stat.Bsize); free < need {
		return fmt.Errorf("the disk is too full: %s has %s free and a build takes %s or more; run `cofferdam image prune`, or choose another folder with --cache",
			dir, free, buildSpace)
	}
	return nil
}
