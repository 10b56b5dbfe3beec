package gvisor

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

// Find says which gVisor the driver uses, and the day of its release. The path
// is that of a runsc on PATH which is newer than Debian 13's, and otherwise
// empty, for the one in the image.
func Find(ctx context.Context) (path string, released time.Time) {
	// Asking the image's would mean running it outside the jail.
	debian := time.Date(2024, time.July, 29, 0, 0, 0, 0, time.UTC)
	path, err := exec.LookPath("runsc")
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", debian
	}
	// Such as "runsc version release-20250512.0", or Debian's "0.0~20240729.0".
	said, _ := exec.CommandContext(ctx, path, "--version").Output()
	released, err = time.Parse("20060102", string(regexp.MustCompile(`20\d{6}`).Find(said)))
	if err != nil || !released.After(debian) {
		return "", debian
	}
	return path, released
}
