package lab

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A seam that no chain opens is untested, and a chain with no seam has no control.
func TestEachSeamHasAChainAndEachChainASeam(t *testing.T) {
	call, seams := regexp.MustCompile(`seam\.Off\("?([^")]*)`), map[string]string{}
	err := filepath.WalkDir("../../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() != ".." && entry.Name()[0] == '.' {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range call.FindAllSubmatch(source, -1) {
			seams[string(match[1])] = path
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	opened, names := map[string]bool{}, map[string]bool{}
	for _, a := range attacks() {
		if seams[a.guard] == "" {
			t.Errorf("%s names the guard %q, which has no seam", a.name, a.guard)
		}
		if names[a.name] {
			t.Errorf("two chains are called %s", a.name)
		}
		opened[a.guard], names[a.name] = true, true
	}
	for guard, path := range seams {
		if !opened[guard] {
			t.Errorf("no chain opens the seam %q in %s", guard, path)
		}
	}
}

func TestChainsAreChosenByName(t *testing.T) {
	if chosen, err := choose([]string{"fork-bomb", "echoed-key"}); err != nil || len(chosen) != 2 || chosen[0].name != "echoed-key" {
		t.Errorf("got %v, %v", chosen, err)
	}
	if _, err := choose([]string{"fork-bmob"}); err == nil || !strings.Contains(err.Error(), "fork-bomb") {
		t.Errorf("a mistyped name gives %v", err)
	}
}
