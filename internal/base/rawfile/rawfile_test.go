package rawfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestReadGivesAllOfAFile(t *testing.T) {
	// The kernel hands the first over a page at a time, and the second has no newline.
	for _, path := range []string{"/proc/kallsyms", "/proc/self/cmdline", "/proc/version"} {
		want, err := os.ReadFile(path)
		if got := Read(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: %d bytes of %d: %v", path, len(got), len(want), err)
		}
	}
	if got := Read("/proc/0/stat"); got != nil {
		t.Errorf("a missing file holds %q", got)
	}
}

func TestNamesListsALargeFolderButNoLinkToIt(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	var want []string
	for i := range 300 {
		want = append(want, fmt.Sprintf("%03d%s", i, strings.Repeat("é", 100)))
		os.WriteFile(filepath.Join(dir, want[i]), nil, 0o600)
	}
	got, err := Names(dir)
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("%d names: %v", len(got), err)
	}
	os.Symlink(dir, link)
	if got, err := Names(link); err == nil {
		t.Errorf("a link led to %d names", len(got))
	}
}
