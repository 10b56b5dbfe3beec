package workspace

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A trial is random work on a repository of awkward files. Each file has a mark of its
// own in every line, by which its content is traced.
type trial struct {
	*rig
	random *rand.Rand
	marks  int
	log    []string
}

var (
	trialFolders = []string{"p", "p/src", "p/src/deep", "p/data", "p/out", "p/fresh", "p/node_modules", "p/.aws", "out", "elsewhere", "."}
	trialNames   = []string{"a.txt", "b.txt", "c.md", "run.log", "big.bin", ".env", ".npmrc", "settings.json", "skipped.tmp"}
	trialParts   = []string{".", "p", "p/src", "p/data", "p/out", "p/a.txt", "p/src/b.txt", "p/data/a.txt", "p/big.bin", "p/settings.json"}
)

var realKey, keyLine = `"key": "ghp_` + strings.Repeat("aB3xY9", 6) + `"`, regexp.MustCompile(`"key": .*`)

func (t *trial) pick(from []string) string { return from[t.random.IntN(len(from))] }

func (t *trial) text() []byte {
	t.marks++
	var text []byte
	for line := range 12 {
		text = fmt.Appendf(text, "<mark %d> line %d\n", t.marks, line)
	}
	return text
}

func (t *trial) write(name string, content []byte) {
	if os.MkdirAll(filepath.Dir(name), 0o755) == nil {
		os.Remove(name)
		os.WriteFile(name, content, 0o644)
	}
}

// tree returns the content of each file, and the target of each link.
func tree(top string) map[string]string {
	files := map[string]string{}
	filepath.WalkDir(top, func(name string, entry fs.DirEntry, _ error) error {
		if target, err := os.Readlink(name); err == nil {
			files[name[len(top)+1:]] = "-> " + target
		} else if !entry.IsDir() {
			content, _ := os.ReadFile(name)
			files[name[len(top)+1:]] = string(content)
		}
		return nil
	})
	return files
}

// act does one thing that code might do.
func (t *trial) act() {
	files := slices.DeleteFunc(slices.Sorted(maps.Keys(tree(t.box))), func(name string) bool { return strings.Contains(name, ".git") })
	if len(files) == 0 {
		return
	}
	from, to := filepath.Join(t.box, t.pick(files)), filepath.Join(t.box, t.pick(trialFolders), t.pick(trialNames))
	if info, _ := os.Lstat(from); !info.Mode().IsRegular() || from == to {
		os.Remove(from)
		return
	}
	content, _ := os.ReadFile(from)
	os.MkdirAll(filepath.Dir(to), 0o755)
	action := t.pick([]string{"edit", "add", "remove", "move", "copy and remove", "move and edit", "move a folder", "link", "pointer"})
	t.log = append(t.log, fmt.Sprint(action, " ", from[len(t.box):], " ", to[len(t.box):]))
	switch action {
	case "edit":
		os.WriteFile(from, append(content, "edited\n"...), 0o644)
	case "add":
		t.write(to, t.text())
	case "remove":
		os.Remove(from)
	case "move":
		os.Rename(from, to)
	case "copy and remove":
		t.write(to, content)
		os.Remove(from)
	case "move and edit":
		t.write(to, append([]byte("edited\n"), content...))
		os.Remove(from)
	case "move a folder":
		if dir := filepath.Dir(from); strings.Count(dir[len(t.box):], "/") > 1 {
			os.Rename(dir, filepath.Join(filepath.Dir(to), "moved"))
		}
	case "link":
		os.Remove(to)
		os.Symlink("c.md", to)
	case "pointer":
		if filepath.Ext(from) == ".bin" {
			t.write(from, fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sha256.Sum256(content), len(content)))
		}
	}
}

func TestNoWorkIsLost(test *testing.T) {
	applied, leftOut := 0, 0
	for seed := range uint64(trials) {
		t := trial{rig: newRig(test, `git init -q p; printf '*.log\ndata/\nnode_modules/\n' >p/.gitignore`), random: rand.New(rand.NewPCG(seed, 22))}
		for _, name := range trialParts[5:] {
			t.write(filepath.Join(t.host, name), t.text())
		}
		t.write(t.host+"/p/out/c.md", t.text())
		t.write(t.host+"/p/settings.json", append(t.text(), realKey+"\n"...))
		for range 12 {
			t.write(filepath.Join(t.host, t.pick(trialFolders[:5]), t.pick(trialNames)), t.text())
		}
		t.exclude = []string{"*.tmp"}
		before := tree(t.host)
		var given map[string]string
		o := t.do(func() {
			if given = tree(t.box); strings.Contains(given["p/settings.json"], realKey) {
				test.Fatal("the key was not masked")
			}
			for range 1 + t.random.IntN(5) {
				t.act()
			}
		}, t.pick(trialParts), t.pick(trialParts))
		refusal := t.tryApply(o.Changes)
		box, after := tree(t.box), tree(t.host)
		fail := func(format string, values ...any) {
			test.Errorf("seed %d: %s\n%s\nleft out: %v", seed, fmt.Sprintf(format, values...), strings.Join(t.log, "\n"), o.Changes.LeftOut)
		}
		if refusal != nil {
			if !maps.Equal(before, after) || !strings.Contains(refusal.Error(), "rule link") && !strings.Contains(refusal.Error(), "stand-in") {
				fail("refused: %v", refusal)
			}
			continue
		}
		applied, leftOut = applied+len(o.Changes.List), leftOut+len(o.Changes.LeftOut)

		isNamed := func(name string) bool {
			for dir := name; dir != "."; dir = path.Dir(dir) {
				if slices.ContainsFunc(o.Changes.LeftOut, func(left LeftOut) bool { return left.Path == dir }) {
					return true
				}
			}
			return strings.HasPrefix(name, "out/") && given[name] == "" // a result
		}
		for _, files := range []map[string]string{before, box, after} {
			for name := range files {
				// The host has the real value where the box has a stand-in.
				asInBox := after[name] == keyLine.ReplaceAllString(box[name], realKey)
				switch untouched := box[name] == given[name]; {
				case untouched && after[name] != before[name]:
					fail("%s has changed, though the code left it alone", name)
				case !untouched && !asInBox && (after[name] != before[name] || !isNamed(name)):
					fail("%s is neither as in the box, nor as it was and named", name)
				}
			}
		}
		holds := func(files map[string]string, mark string) bool {
			return slices.ContainsFunc(slices.Collect(maps.Values(files)), func(content string) bool { return strings.Contains(content, mark) })
		}
		for name, content := range before {
			if mark, _, _ := strings.Cut(content, " line"); strings.HasPrefix(mark, "<mark") && holds(box, mark) && !holds(after, mark) {
				fail("the content of %s is gone, and the code did not remove it", name)
			}
		}
		for name, content := range after {
			if strings.Contains(content, "git-lfs") && strings.HasPrefix(before[name], "<mark") {
				fail("%s has become a pointer", name)
			}
		}
	}
	if applied < trials || leftOut < trials/4 {
		test.Errorf("too tame: %d changes were applied, and %d left out", applied, leftOut)
	}
}

const trials = 80
