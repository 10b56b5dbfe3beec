package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Where a jail sees its Hatch, and the file that is put in it.
const (
	HatchDir  = "/hatch"
	HatchFile = HatchDir + "/environment"
)

// A Hatch is an empty folder that one jail has mounted read-only. A file that is
// put in it later can be read by that jail, and changed by none.
type Hatch string

// NewHatch makes one in the server's scratch folder.
func NewHatch(scratch string) (Hatch, error) {
	dir, err := os.MkdirTemp(scratch, "hatch")
	if err != nil {
		return "", err
	}
	// The jail's user may not be ours. The scratch folder keeps others out.
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	return Hatch(dir), nil
}

// Put links the file in, so that nothing is copied.
func (h Hatch) Put(file string) error {
	err := os.Link(file, filepath.Join(string(h), filepath.Base(HatchFile)))
	if errors.Is(err, unix.EXDEV) {
		return fmt.Errorf("%s is not on the cache's file system; keep the whole cache on one", file)
	}
	return err
}

// Remove may be called more than once. What stays goes with the scratch folder.
func (h Hatch) Remove() { _ = os.RemoveAll(string(h)) }
