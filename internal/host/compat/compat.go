// Package compat lays out listings and file details exactly as the reference
// filesystem server does, for prompts that were written against it. It trusts
// package roots to have hidden what is denied. Names and patterns are untrusted,
// and so is the text that it returns.
package compat

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"cofferdam/internal/host/roots"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

// isFolder is false for a link to a folder, which the reference lists as a file.
func isFolder(e roots.Entry) bool { return e.Info.Dir && !e.Link }

func label(e roots.Entry) string {
	if isFolder(e) {
		return "[DIR]"
	}
	return "[FILE]"
}

// List is the text of list_directory.
func List(entries []roots.Entry) string {
	lines := make([]string, len(entries))
	for i, e := range entries {
		lines[i] = label(e) + " " + roots.OneLine(e.Name())
	}
	return strings.Join(lines, "\n")
}

// ListWithSizes is the text of list_directory_with_sizes. It sorts entries.
func ListWithSizes(entries []roots.Entry, bySize bool) string {
	const nameColumn, sizeColumn = 30, 10
	names := collate.New(language.Und)
	slices.SortStableFunc(entries, func(a, b roots.Entry) int {
		if bySize {
			return cmp.Compare(b.Info.Size, a.Info.Size)
		}
		return names.CompareString(a.Name(), b.Name())
	})

	var text strings.Builder
	var files int
	var total int64
	for _, e := range entries {
		name := roots.OneLine(e.Name())
		width := len(utf16.Encode([]rune(name))) // as JavaScript counts
		fmt.Fprintf(&text, "%s %s%*s ", label(e), name, max(0, nameColumn-width), "")
		if !isFolder(e) {
			fmt.Fprintf(&text, "%*s", sizeColumn, formatSize(e.Info.Size))
			files++
			total += e.Info.Size
		}
		text.WriteByte('\n')
	}
	fmt.Fprintf(&text, "\nTotal: %d files, %d directories\nCombined size: %s", files, len(entries)-files, formatSize(total))
	return text.String()
}

func formatSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, units := float64(bytes)/1024, []string{"KB", "MB", "GB", "TB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	// JavaScript rounds halves up, and fmt to even.
	return fmt.Sprintf("%.2f %s", math.Round(size*100)/100, units[0])
}

type treeEntry struct {
	Name     string       `json:"name"`
	Type     string       `json:"type"`
	Children []*treeEntry `json:"children,omitzero"`
}

// Tree is the text of directory_tree. Complete is as for roots.File.Walk.
func Tree(ctx context.Context, dir *roots.File, exclude []string) (text string, complete bool, err error) {
	excluded, err := compileGlobs(exclude, true)
	if err != nil {
		return "", false, err
	}
	top, bytes := &treeEntry{Children: []*treeEntry{}}, 0
	folders := map[string]*treeEntry{".": top}
	complete, err = dir.Walk(ctx, func(e roots.Entry) bool {
		if excluded.match(e.Path) {
			return false
		}
		// An entry is up to six lines, each indented by four spaces for each folder above it.
		if bytes += 24 * strings.Count(e.Path, "/"); bytes > maxIndentBytes {
			return false
		}
		entry := &treeEntry{Name: escapeBytes(e.Name()), Type: "file"}
		if isFolder(e) {
			entry.Type, entry.Children = "directory", []*treeEntry{}
			folders[e.Path] = entry
		}
		parent := folders[path.Dir(e.Path)]
		parent.Children = append(parent.Children, entry)
		return true
	})
	if err != nil {
		return "", false, err
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err = encoder.Encode(top.Children)
	return strings.TrimSuffix(out.String(), "\n"), complete && bytes <= maxIndentBytes, err
}

// maxIndentBytes keeps a deep tree's text from growing with the square of its depth.
const maxIndentBytes = 32 << 20

// escapeBytes writes what is not UTF-8 as other listings show it. JSON would lose it.
func escapeBytes(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	quoted := strconv.Quote(name)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// Search is the text of search_files. Complete is as for roots.File.Walk.
func Search(ctx context.Context, dir *roots.File, pattern string, exclude []string) (text string, complete bool, err error) {
	wanted, err := compileGlobs([]string{pattern}, false)
	if err != nil {
		return "", false, err
	}
	excluded, err := compileGlobs(exclude, false)
	if err != nil {
		return "", false, err
	}
	var matches []string
	complete, err = dir.Walk(ctx, func(e roots.Entry) bool {
		if excluded.match(e.Path) {
			return false
		}
		if wanted.match(e.Path) && !e.Broken() {
			matches = append(matches, roots.OneLine(path.Join(dir.Path, e.Path)))
		}
		return true
	})
	return cmp.Or(strings.Join(matches, "\n"), "No matches found"), complete, err
}

// FileInfo is the text of get_file_info, with times in the given zone.
func FileInfo(info roots.Info, zone *time.Location) string {
	date := func(t time.Time) string {
		if t.IsZero() {
			t = time.Unix(0, 0)
		}
		text := t.Round(time.Millisecond).In(zone).Format("Mon Jan 02 2006 15:04:05 GMT-0700 (MST)")
		return strings.Replace(text, "(UTC)", "(Coordinated Universal Time)", 1)
	}
	return fmt.Sprintf("size: %d\ncreated: %s\nmodified: %s\naccessed: %s\nisDirectory: %t\nisFile: %t\npermissions: %03o",
		info.Size, date(info.Created), date(info.Modified), date(info.Accessed), info.Dir, !info.Dir, uint32(info.Perm))
}

// AllowedDirectories is the text of list_allowed_directories.
func AllowedDirectories(paths []string) string {
	lines := make([]string, len(paths))
	for i, path := range paths {
		lines[i] = roots.OneLine(path)
	}
	return "Allowed directories:\n" + strings.Join(lines, "\n")
}
