package extract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"cofferdam/internal/wire"
)

const (
	// programs is where the image's converters are. The guest's agent has no PATH.
	programs = "/usr/bin/"
	// maxStored fits the box's disk, where a file must lie for a program to seek in it.
	maxStored = 200 << 20
	// exitNoModule is the status with which a script here says that it lacks a Python module.
	exitNoModule = 3
)

func (s *source) reader() *io.SectionReader { return io.NewSectionReader(newBlocks(s), 0, s.Size()) }

// store copies the source to a file, which the caller removes.
func (s *source) store(what string) (path string, err error) {
	if s.Size() > maxStored {
		return "", limitError{wire.LimitDisk,
			fmt.Errorf("this %s is %s long, and at most %d MiB are read; split it first", what, byteCount(s.Size()), maxStored>>20)}
	}
	file, err := os.CreateTemp("", "source")
	if err == nil {
		_, err = io.Copy(file, s.reader())
		if err = errors.Join(err, file.Close()); err == nil {
			return file.Name(), nil
		}
		os.Remove(file.Name())
	}
	return "", fmt.Errorf("the %s could not be stored in the box: %w", what, err)
}

// A missingError is for a converter that an older or imported image lacks.
type missingError struct{ name string }

func (e missingError) Error() string {
	return fmt.Sprintf("reading it takes %s, which this image does not have; the operator can run `cofferdam image build --force`", e.name)
}

func notStarted(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return missingError{name}
	}
	return fmt.Errorf("%s could not be started: %w", name, err)
}

// output runs a converter, and returns all that it prints.
func output(ctx context.Context, stdin io.Reader, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, programs+name, args...)
	var stdout cappedBytes
	var stderr lastBytes
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = []string{"LC_ALL=C.UTF-8", "TZ=UTC", "HOME=" + os.TempDir()}, stdin, &stdout, &stderr
	err := cmd.Start()
	if err != nil {
		err = notStarted(name, err)
	} else {
		err = cmd.Wait()
	}
	said := strings.ToValidUTF8(strings.TrimSpace(string(stderr)), "")
	said = said[strings.LastIndexByte(said, '\n')+1:]
	switch state := cmd.ProcessState; {
	case err == nil:
		return stdout.bytes, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case state == nil:
		return nil, err
	case stdout.full:
		return nil, limitError{wire.LimitOutput, fmt.Errorf("it unpacks to over %d MiB; use run_code", maxOutput>>20)}
	case name == "python3" && state.ExitCode() == exitNoModule:
		return nil, missingError{"the Python module " + said}
	case strings.Contains(err.Error(), "killed") || strings.Contains(said, "MemoryError"):
		return nil, limitError{wire.LimitMemory, errors.New("it unpacks to more than fits in the box's memory")}
	case strings.Contains(said, "ncrypt") || strings.Contains(said, "Incorrect password"):
		return nil, errEncrypted
	}
	return nil, fmt.Errorf("it is damaged or cut short (%s: %w: %s)", name, err, said)
}

var errEncrypted = errors.New("the file is encrypted with a password; save a copy without one")

// maxOutput allows for markup around the text of a full draft.
const maxOutput = 2 * maxDraft

type cappedBytes struct {
	bytes []byte
	full  bool
}

func (c *cappedBytes) Write(p []byte) (int, error) {
	if c.full = len(c.bytes)+len(p) > maxOutput; c.full {
		return 0, io.ErrShortWrite
	}
	c.bytes = append(c.bytes, p...)
	return len(p), nil
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	const keep = 512
	*l = append(*l, p...)
	*l = (*l)[max(len(*l)-keep, 0):]
	return len(p), nil
}

// writeLines writes text a line at a time, so that a draft can keep the start of too much.
func writeLines(d *draft, text string) error {
	for line := range strings.Lines(strings.ToValidUTF8(text, "\ufffd")) {
		if _, err := io.WriteString(d, line); err != nil {
			return err
		}
	}
	return nil
}
