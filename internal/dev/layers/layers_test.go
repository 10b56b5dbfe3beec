// Package layers holds the direction of imports. It reads the source, so it covers
// every architecture and build tag.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// within reports whether pkg is one of the folders, or under one.
func within(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") })
}

// depth counts from the commands down. The root package is ".".
func depth(pkg string) int {
	layers := []string{"cmd", ".", "internal/assemble", "server", "tools", "internal/host/call"}
	if n := slices.IndexFunc(layers, func(layer string) bool { return within(pkg, layer) }); n >= 0 {
		return n
	}
	return len(layers)
}

// fault says why one package may not import another. The commands' own tests look
// for parsers from outside the module.
func fault(from, to string) string {
	switch {
	case depth(to) < depth(from):
		return "imports point from cmd through assemble, server, tools and host/call to the rest"
	case within(to, "internal/guest") && !within(from, "internal/guest", "cmd/cofferdam-guest"):
		return "the host decides and the guest parses"
	}
	return ""
}

func TestImportsPointOneWay(t *testing.T) {
	module, seen := os.DirFS("../../.."), 0
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (within(name, "fixtures", "internal/dev") || entry.Name() == "testdata" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(module, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if to := strings.Trim(spec.Path.Value, `"`); within(to, "cofferdam") {
				seen++
				if why := fault(path.Dir(name), path.Join(".", strings.TrimPrefix(to, "cofferdam"))); why != "" {
					t.Errorf("%s imports %s, but %s", name, to, why)
				}
			}
		}
		return nil
	})
	if err != nil || seen == 0 {
		t.Fatalf("%d imports were read: %v", seen, err)
	}
}

func TestTheRulesRefuseOnlyTheWrongWay(t *testing.T) {
	for _, pair := range [][2]string{
		{"cmd/cofferdam", "."}, {".", "internal/assemble/app"}, {"internal/assemble/app", "server"}, {"server", "tools"},
		{"tools", "internal/host/call"}, {"internal/host/call", "vmpool"}, {"server", "internal/host/peers"}, {"tools", "internal/host/kept"},
		{"internal/guest/agent", "internal/wire"},
	} {
		if right, wrong := fault(pair[0], pair[1]), fault(pair[1], pair[0]); right != "" || wrong == "" {
			t.Errorf("%s: downwards %q, upwards %q", pair, right, wrong)
		}
	}
}
