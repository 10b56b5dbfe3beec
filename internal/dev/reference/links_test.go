package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

func TestEveryReferenceToOrInTheManualResolves(t *testing.T) {
	for _, fault := range unresolved(t, os.DirFS(top)) {
		t.Error(fault)
	}
}

func TestBrokenReferencesAreFound(t *testing.T) {
	const a, gone = "docs/" + "a.md", "docs/" + "gone.md"
	tree := fstest.MapFS{
		"README.md":   {Data: []byte("[1](" + a + "#ubuntus-apparmor) [2](" + a + "#other) [3](" + gone + ") [4](https://example.com) `[5](code)`")},
		a:             {Data: []byte("## Ubuntu's `AppArmor`\n\n| x |\n|---|\n| [6](#here) |\n\n`cmd/x.go` `cmd/y.go` `TestHere` `TestGone`")},
		"cmd/x.go":    {Data: []byte(`"Ubuntu's AppArmor" in ` + a + `, \"Other\" in ` + a + ", " + gone + "\nfunc TestHere(")},
		"cmd/x.other": {Data: []byte("https://example.com/" + gone)},
	}
	want := []string{"README.md: " + a + "#other", "README.md: " + gone, "cmd/x.go: " + a + "#other", "cmd/x.go: " + gone, a + ": " + a + "#here", a + ": TestGone", a + ": cmd/y.go"}
	if got := unresolved(t, tree); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

// unresolved lists the pages and headings that any file names, and the links, source
// paths and tests that the manual names, which are not there.
func unresolved(t *testing.T, tree fs.FS) (faults []string) {
	t.Helper()
	files := projectFiles(t, tree)
	exists := map[string]bool{}
	named := map[string][]string{}
	testFunction := regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	// A message names a heading as: "Heading" in PAGE.
	mention := regexp.MustCompile(`(?:"([^"\\\n]+)\\?" in )?\b(docs/[\w-]+\.(?:md|yml|svg))`)
	for name, content := range files {
		for dir := name; dir != "."; dir = path.Dir(dir) {
			exists[dir] = true
		}
		for _, m := range testFunction.FindAllStringSubmatch(content, -1) {
			exists[m[1]] = true
		}
		if strings.HasSuffix(name, ".md") {
			named[name] = readPage(name, []byte(content), exists)
			continue
		}
		// The checks of the released commit name the pages that it had.
		if strings.HasPrefix(name, "internal/dev/released/") || !strings.Contains(content, "docs/") {
			continue
		}
		for _, m := range mention.FindAllStringSubmatch(regexp.MustCompile(`https?://\S+`).ReplaceAllString(content, ""), -1) {
			named[name] = append(named[name], strings.TrimSuffix(m[2]+"#"+anchor(m[1]), "#"))
		}
	}
	for name, targets := range named {
		for _, target := range targets {
			if !exists[target] {
				faults = append(faults, name+": "+target)
			}
		}
	}
	return slices.Sorted(slices.Values(faults))
}

// readPage adds a page's headings to exists, and returns what the page names.
func readPage(name string, source []byte, exists map[string]bool) (targets []string) {
	ours := regexp.MustCompile(`^(Test[A-Z]\w+|(internal|cmd|deploy|fixtures|auth|server|vmpool)/[\w./-]*\w|tools/\w+\.go)$`)
	link := func(destination string) {
		file, heading, _ := strings.Cut(destination, "#")
		if file == "" {
			file = path.Base(name)
		}
		if !strings.Contains(file, ":") {
			targets = append(targets, strings.TrimSuffix(path.Join(path.Dir(name), file)+"#"+heading, "#"))
		}
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			exists[name+"#"+anchor(string(node.Lines().Value(source)))] = true
		case *ast.Link:
			link(string(node.Destination))
		case *ast.Image:
			link(string(node.Destination))
		case *ast.CodeSpan:
			if code, ok := node.FirstChild().(*ast.Text); ok && ours.Match(code.Value(source)) {
				targets = append(targets, string(code.Value(source)))
			}
		}
		return ast.WalkContinue, nil
	})
	return targets
}

// anchor is the name that GitHub gives a heading.
func anchor(heading string) string {
	return strings.ReplaceAll(regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

// projectFiles reads all but what a build leaves.
func projectFiles(t *testing.T, tree fs.FS) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{".git", ".tools", "bin", "dist"}, name) || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		content, err := fs.ReadFile(tree, name)
		files[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
