package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
)

// readList returns the words in the string literals of a constant or variable. It
// reads the source, so that a package need not export a list for the manual's sake.
func readList(dir, name string) ([]string, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && spec.Names[0].Name == name {
				return wordsIn(spec), nil
			}
		}
	}
	return nil, fmt.Errorf("%s declares no %s; name the list's new place in page.tmpl", dir, name)
}

func wordsIn(spec ast.Node) (words []string) {
	for node := range ast.Preorder(spec) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value) // the parser has accepted it
			words = append(words, strings.Fields(text)...)
		}
	}
	return words
}
