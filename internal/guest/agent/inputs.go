package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// A workspace is what the agent remembers of the working directory.
type workspace struct{ mounted map[string]bool }

// bringIn puts the host's files in the working directory.
func (b *box) bringIn(work *workspace, run *wire.Run) (err error) {
	work.mounted, err = b.bringInputs(run.Inputs)
	return err
}

// gather adds to the result what the code left behind.
func (b *box) gather(work *workspace, run *wire.Run, result *wire.Result) error {
	return b.harvest(result, work.mounted, run.SendOut)
}

// diskUse returns how much the code has written, and whether it can write no more.
func (b *box) diskUse(*workspace) (used int64, full bool) {
	var disk unix.Statfs_t
	if unix.Statfs(workDir, &disk) != nil {
		return 0, false
	}
	const least = 64 << 10 // what is left when a file can grow no more
	return int64(disk.Blocks-disk.Bfree) * disk.Bsize, int64(disk.Bavail)*disk.Bsize < least || disk.Ffree == 0
}

// bringInputs copies the inputs from the host and mounts them read-only in the
// working directory. It returns the paths that it mounted on.
func (b *box) bringInputs(inputs []wire.Input) (mounted map[string]bool, err error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	room := wire.MaxInputBytes + wire.MaxInputFiles*os.Getpagesize() // each file may waste most of a page
	if err := (mount{"tmpfs", inputDir, "tmpfs", harmless, fmt.Sprint("mode=0755,size=", room)}).do(); err != nil {
		return nil, err
	}
	mounted = map[string]bool{}
	var tops []wire.Input
	for _, input := range inputs {
		if err := b.copyInput(input); err != nil {
			return nil, fmt.Errorf("bring in %s: %w", input.Path, err)
		}
		top := true
		for dir := input.Path; dir != "." && top; dir = path.Dir(dir) {
			top = !mounted[dir]
		}
		if top {
			mounted[input.Path], tops = true, append(tops, input)
		}
	}
	// A bind mount takes over the read-only flag of its source.
	if err := readOnly(inputDir, harmless).do(); err != nil {
		return nil, err
	}
	return mounted, each(tops, func(input wire.Input) error {
		target := filepath.Join(workDir, input.Path)
		err := makeCodeDir(filepath.Dir(target))
		if err == nil && !input.Dir {
			err = os.WriteFile(target, nil, 0o444)
		}
		if err != nil {
			return err
		}
		return bind(filepath.Join(inputDir, input.Path), target).do()
	})
}

func (b *box) copyInput(input wire.Input) error {
	if !filepath.IsLocal(input.Path) {
		return errors.New("the path leaves the working directory")
	}
	name := filepath.Join(inputDir, input.Path)
	if input.Dir {
		return os.MkdirAll(name, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	source := io.NewSectionReader(b.agent.Load().Source(input.Source, input.Size), 0, input.Size)
	// The wrapper hides the file's ReadFrom, which would use a buffer of 32 KiB.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, source, b.buffer[:])
	return errors.Join(err, file.Close())
}
