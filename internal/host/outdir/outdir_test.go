package outdir

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

const folderName = "20260102-030405-id"

func begin(t *testing.T) (*Dir, *Batch) {
	t.Helper()
	dir, err := Open(filepath.Join(t.TempDir(), "results"))
	if err != nil {
		t.Fatal(err)
	}
	return dir, dir.Begin("id", time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC))
}

// save writes a file that holds its own name.
func save(t *testing.T, b *Batch, name string) {
	t.Helper()
	w, err := b.Save(name)
	if err == nil && w != nil {
		if _, err = io.WriteString(w, name); err == nil {
			err = w.Close()
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestNames(t *testing.T) {
	cases := [][2]string{
		{"report.xlsx", "report.xlsx"},
		{"charts/売上 2026.png", "charts/売上 2026.png"},
		{"../../escape", "escape"},
		{"/etc/passwd", "etc/passwd"},
		{"./report.xlsx", "report-2.xlsx"},
		{"..", "_"},
		{".git/hooks/pre-commit", "_git/hooks/pre-commit"},
		{"-rf", "_rf"},
		{"$(reboot);`x`.sh", "_(reboot)__x_.sh"},
		{"Q3 (final).md", "Q3 (final).md"},
		{"[id].tsx", "[id].tsx"},
		{"a\nb\x1b[2J\x00\xff", "a_b_[2J__"},
		{"photo\u202egnp.exe", "photo_gnp.exe"},
		{`..\..\x. `, "_._.._x"},
		{"charts", "charts-2"},
		{strings.Repeat("é", 300) + ".csv", strings.Repeat("é", 98) + ".csv"},
		{strings.Repeat("d/", 500) + "leaf", strings.Repeat("d/", maxDepth) + "leaf"},
	}
	dir, batch := begin(t)
	for _, c := range cases {
		save(t, batch, c[0])
	}
	report := batch.Finish()
	if report.Folder != filepath.Join(dir.path, folderName) || report.Lost != 0 || len(report.Saved) != len(cases) {
		t.Fatalf("%+v", report)
	}
	for i, c := range cases {
		if want := (Saved{Name: c[0], Path: c[1], Size: int64(len(c[0]))}); report.Saved[i] != want {
			t.Errorf("saved %+v, want %+v", report.Saved[i], want)
		}
		path := filepath.Join(report.Folder, c[1])
		if data, err := os.ReadFile(path); err != nil || string(data) != c[0] {
			t.Errorf("%s holds %q, %v", c[1], data, err)
		}
		if info, err := os.Lstat(path); err != nil || info.Mode()&^fileMode != 0 {
			t.Errorf("%s: %v, %v", c[1], info, err)
		}
	}
}

func TestAnyNameBecomesSafe(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"/", "..", ".", " ", "-", "\xff", strings.Repeat("界", 80)}))
	for seed := range 2000 {
		name := strings.Join(rapid.SliceOf(pieces).Example(seed), "")
		safe := safePath(name)
		if !fs.ValidPath(safe) || !utf8.ValidString(safe) || strings.ContainsAny(safe, "\x00\n\x1b\\$`'\"*?<>|&;") {
			t.Fatalf("%q became %q", name, safe)
		}
		for part := range strings.SplitSeq(safe, "/") {
			if part[0] == '.' || part[0] == '-' || len(part) > maxNameBytes {
				t.Fatalf("%q became %q", name, safe)
			}
		}
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	dir, batch := begin(t)
	elsewhere := t.TempDir()
	if err := os.Symlink(elsewhere, filepath.Join(dir.path, folderName)); err != nil {
		t.Fatal(err)
	}
	save(t, batch, "file")
	if report := batch.Finish(); report.Lost != 1 || report.Folder != "" {
		t.Errorf("with its folder taken: %+v", report)
	}

	batch = dir.Begin("other", time.Time{})
	save(t, batch, "first")
	for name, target := range map[string]string{"file": filepath.Join(elsewhere, "file"), "sub": elsewhere} {
		if err := os.Symlink(target, filepath.Join(batch.folder, name)); err != nil {
			t.Fatal(err)
		}
	}
	save(t, batch, "file")
	save(t, batch, "sub/file")
	if report := batch.Finish(); len(report.Saved) != 2 || report.Saved[1].Path != "file-2" || report.Lost != 1 {
		t.Errorf("with links planted: %+v", report)
	}
	if entries, _ := os.ReadDir(elsewhere); len(entries) != 0 {
		t.Errorf("wrote through a link: %v", entries)
	}
}

func TestOnlyWholeFilesStay(t *testing.T) {
	dir, batch := begin(t)
	if _, err := batch.Save("sub/cut-short"); err != nil {
		t.Fatal(err)
	}
	if report := batch.Finish(); report.Lost != 1 || !strings.Contains(report.Reason, "call ended") {
		t.Errorf("%+v", report)
	}
	dir.Begin("idle", time.Time{}).Finish()
	if entries, _ := os.ReadDir(dir.path); len(entries) != 0 {
		t.Errorf("left %v", entries)
	}
}

func TestFullDisk(t *testing.T) {
	_, batch := begin(t)
	save(t, batch, "whole")
	w, _ := batch.Save("half")
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	batch.files[1].out.Close()
	batch.files[1].out = full
	if _, err := io.WriteString(w, "data"); err != nil || w.Close() != nil {
		t.Errorf("the call was failed: %v", err)
	}
	report := batch.Finish()
	entries, _ := os.ReadDir(report.Folder)
	if len(entries) != 1 || len(report.Saved) != 1 || report.Lost != 1 || !strings.Contains(report.Reason, "no space left") {
		t.Errorf("%+v, with %v on disk", report, entries)
	}
}

func TestFileCount(t *testing.T) {
	_, batch := begin(t)
	for i := range maxFiles + 2 {
		save(t, batch, strconv.Itoa(i))
	}
	if report := batch.Finish(); len(report.Saved) != maxFiles || report.Lost != 2 || !strings.Contains(report.Reason, "archive") {
		t.Errorf("saved %d, lost %d: %s", len(report.Saved), report.Lost, report.Reason)
	}
}

func TestOpenNamesTheFlag(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(file); err == nil || !strings.Contains(err.Error(), "--output-dir") {
		t.Error(err)
	}
}
