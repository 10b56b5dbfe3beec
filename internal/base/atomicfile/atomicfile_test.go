package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "key")
	holds := func(want string, mode fs.FileMode) {
		t.Helper()
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		info, _ := os.Stat(path)
		if all, _ := os.ReadDir(dir); string(got) != want || info.Mode() != mode || len(all) != 1 {
			t.Errorf("the file holds %q with mode %v, and its folder %v", got, info.Mode(), all)
		}
	}
	if err := errors.Join(WriteUnsynced(path, []byte("first"), 0o644), Write(path, []byte("second"), 0o600)); err != nil {
		t.Fatal(err)
	}
	holds("second", 0o600)

	err := Stream(path, 0o644, func(w io.Writer) error {
		io.WriteString(w, "half")
		return io.ErrUnexpectedEOF
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	holds("second", 0o600)
}

func TestOnlyARegularFileIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if Write(path, nil, 0o600) == nil {
		t.Error("a FIFO was replaced")
	}
	if err := errors.Join(os.Remove(path), Write(path, nil, 0o600)); err != nil {
		t.Error(err)
	}
}
