package driver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/snapshot"
)

// TreeFolder is the name, in what Unpack returns, of the image's root.
const TreeFolder = "root"

// CanUnpack fails, with the cure, if Unpack lacks its program.
func CanUnpack() error {
	if _, err := exec.LookPath("fsck.erofs"); err != nil {
		return errors.New("fsck.erofs is not installed; install it with `sudo apt-get install erofs-utils`")
	}
	return nil
}

// Unpack returns the image as a folder, for a driver whose boxes cannot mount it.
func Unpack(ctx context.Context, env Env, spec Spec) (*snapshot.Snapshot, error) {
	tree, err := snapshot.Open(ctx, env.Cache, snapshot.Recipe{
		Key:     []string{"process", spec.Image.Digest},
		Suspect: spec.Suspect,
		Waiting: func() { spec.Progress("waiting for another process to unpack the image") },
		Build: func(dir string) error {
			spec.Progress("unpacking the image, which takes about half a minute, once")
			packed, err := os.Stat(spec.Image.Root)
			if err == nil {
				err = NeedRoom(dir, 2*units.Size(packed.Size()))
			}
			if err != nil {
				return err
			}
			root := dir + "/" + TreeFolder
			out, err := exec.CommandContext(ctx, "fsck.erofs", "--extract="+root, "--preserve-perms", spec.Image.Root).CombinedOutput()
			if err != nil {
				return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
			}
			return os.Chmod(root, 0o755)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("unpack the image: %w", err)
	}
	return tree, nil
}
