package compat

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/host/roots"
)

// project opens a small tree with one denied file in it.
func project(t *testing.T) *roots.File {
	t.Helper()
	top := t.TempDir()
	err := errors.Join(os.MkdirAll(filepath.Join(top, "src/build"), 0o700), os.Symlink("src", filepath.Join(top, "link")))
	for name, size := range map[string]int{"B.md": 1152, "a&b.js": 5, "src/c.js": 0, ".env": 1, "x\n[DIR] y": 0} {
		err = errors.Join(err, os.WriteFile(filepath.Join(top, name), make([]byte, size), 0o600))
	}
	guard, guardErr := roots.NewGuard(roots.Config{}, nil, "")
	if err = errors.Join(err, guardErr); err != nil {
		t.Fatal(err)
	}
	set, _ := guard.Roots([]string{top})
	dir, err := set.Open(top)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dir.Close() })
	return dir
}

func want(t *testing.T, got string, lines ...string) {
	t.Helper()
	if want := strings.Join(lines, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestList(t *testing.T) {
	entries, _, err := project(t).List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	want(t, List(entries), "[FILE] B.md", "[FILE] a&b.js", "[FILE] link", "[DIR] src", `[FILE] "x\n[DIR] y"`)
}

func TestListWithSizes(t *testing.T) {
	entries := []roots.Entry{
		{Path: "B.md", Info: roots.Info{Size: 1152}}, {Path: "a😀", Info: roots.Info{Size: 3 << 20}}, {Path: "src", Info: roots.Info{Dir: true, Size: 4096}},
	}
	const (
		a   = "[FILE] a😀                               3.00 MB"
		b   = "[FILE] B.md                              1.13 KB"
		src = "[DIR] src                            "
	)
	want(t, ListWithSizes(entries, false), a, b, src, "", "Total: 2 files, 1 directories", "Combined size: 3.00 MB")
	want(t, ListWithSizes(entries, true), a, src, b, "", "Total: 2 files, 1 directories", "Combined size: 3.00 MB")
	want(t, ListWithSizes(nil, false), "", "Total: 0 files, 0 directories", "Combined size: 0 B")
}

func TestTree(t *testing.T) {
	dir := project(t)
	text, complete, err := Tree(t.Context(), dir, []string{"c.js", "*.md", "x*", "link"})
	if err != nil || !complete {
		t.Fatal(complete, err)
	}
	want(t, text, `[
  {
    "name": "a&b.js",
    "type": "file"
  },
  {
    "name": "src",
    "type": "directory",
    "children": [
      {
        "name": "build",
        "type": "directory",
        "children": []
      }
    ]
  }
]`)
	text, _, _ = Tree(t.Context(), dir, []string{"*"})
	want(t, text, "[]")
}

func TestSearch(t *testing.T) {
	dir := project(t)
	search := func(pattern string, exclude ...string) string {
		text, complete, err := Search(t.Context(), dir, pattern, exclude)
		if err != nil || !complete {
			t.Fatal(complete, err)
		}
		return text
	}
	want(t, search("**/*.js"), dir.Path+"/a&b.js", dir.Path+"/src/c.js")
	want(t, search("**/*.js", "src"), dir.Path+"/a&b.js")
	want(t, search("**/.env"), "No matches found")
}

func TestFileInfo(t *testing.T) {
	when := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	want(t, FileInfo(roots.Info{Size: 12, Perm: 0o44, Modified: when, Accessed: when.Add(time.Hour)}, time.UTC),
		"size: 12",
		"created: Thu Jan 01 1970 00:00:00 GMT+0000 (Coordinated Universal Time)",
		"modified: Wed Mar 04 2026 05:06:07 GMT+0000 (Coordinated Universal Time)",
		"accessed: Wed Mar 04 2026 06:06:07 GMT+0000 (Coordinated Universal Time)",
		"isDirectory: false", "isFile: true", "permissions: 044")
}
