package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
)

// The groups of pages, which differ in where the truth comes from.
const (
	// articles are source.html files with their main text in expected.html beside them.
	articles = "articles"
	// manuals are any other pages. Their main text is the element that they mark
	// as main, or else the whole body.
	manuals = "manuals"
)

// minBytes leaves out the small pages that test suites make up, and stubs.
const minBytes = 10_000

type page struct {
	name   string
	source []byte
	truth  facts
}

func findPages(folders []string, sample int) (map[string][]page, error) {
	pages := map[string][]page{}
	for _, folder := range folders {
		paths, err := htmlFiles(folder)
		if err != nil {
			return nil, err
		}
		group, chosen := articles, slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
			_, err := os.Stat(expectedPath(path))
			return err != nil || filepath.Base(path) != "source.html"
		})
		if len(chosen) == 0 {
			group = manuals
			for i, n := 0, min(sample, len(paths)); i < n; i++ {
				chosen = append(chosen, paths[(2*i+1)*len(paths)/(2*n)])
			}
		}
		for _, path := range chosen {
			p, err := loadPage(group, path)
			if err != nil {
				return nil, err
			}
			p.name = strings.ReplaceAll(strings.TrimPrefix(path, filepath.Dir(folder)+"/"), "/", "_")
			if utf8.Valid(p.source) && len(p.truth.pairs) > 0 {
				pages[group] = append(pages[group], p)
			}
		}
	}
	if len(pages) == 0 {
		return nil, errors.New("the folders hold no HTML pages of 10 KB or more")
	}
	return pages, nil
}

func expectedPath(source string) string { return filepath.Join(filepath.Dir(source), "expected.html") }

func htmlFiles(folder string) (paths []string, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".html" {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Size() >= minBytes {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

func loadPage(group, path string) (page, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return page{}, err
	}
	truth := source
	if group == articles {
		if truth, err = os.ReadFile(expectedPath(path)); err != nil {
			return page{}, err
		}
	}
	root, err := html.Parse(bytes.NewReader(truth))
	if err != nil {
		return page{}, err
	}
	if group == manuals {
		for n := range root.Descendants() {
			if n.Data == "main" && n.Type == html.ElementNode || slices.Contains(n.Attr, html.Attribute{Key: "role", Val: "main"}) {
				root = n
				break
			}
		}
	}
	return page{source: source, truth: factsOf(root)}, nil
}

// save keeps a converter's output for a page, if there is a folder for that.
func save(folder, converter string, p page, text string) error {
	if folder == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(folder, converter), 0o750); err != nil {
		return err
	}
	return os.WriteFile(savedPath(folder, converter, p), []byte(text), 0o600)
}

func savedPath(folder, converter string, p page) string {
	return filepath.Join(folder, converter, p.name+".md")
}
