package environment

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cofferdam/internal/base/units"
)

const (
	// The most that a build is given. The largest monorepos' lockfiles are a few MiB.
	maxFiles, maxFileBytes = 5000, 64 * units.MiB
	maxProjects            = 32
)

// An ecosystem is what Find knows of the files of one language's packages. The names
// are patterns for path.Match.
type ecosystem struct {
	manager Manager
	// manifests and locks each mark a project. A folder with only a manifest, below
	// another project, is a member of that one's workspace.
	manifests, locks []string
	// foreign are the lockfiles of managers that are not supported, and weak the files
	// that count as such only if there is nothing else to install from.
	foreign, weak []string
	// folder is where in a project its dependencies go, and inHome where else.
	folder string
	inHome []string
}

func ecosystems() []ecosystem {
	words := strings.Fields
	return []ecosystem{
		{
			manager: NPM, folder: "node_modules", inHome: words(".local .config/pnpm"), manifests: words("package.json pnpm-workspace.yaml"),
			locks: words("pnpm-lock.yaml npm-shrinkwrap.json package-lock.json"), foreign: words("yarn.lock bun.lock bun.lockb deno.lock"),
		},
		{
			manager: Pip, folder: ".venv", inHome: words(".local"), manifests: words("pyproject.toml"),
			locks:   words("uv.lock requirements*.txt *-requirements.txt *_requirements.txt"),
			foreign: words("poetry.lock Pipfile.lock pdm.lock pylock*.toml"), weak: words("setup.py Pipfile environment.yml"),
		},
		{manager: Go, inHome: words("go .config/go .cache/go-build"), manifests: words("go.mod"), locks: words("go.work go.sum go.work.sum")},
		{manager: Cargo, folder: "target", inHome: words(".cargo"), manifests: words("Cargo.toml"), locks: words("Cargo.lock")},
	}
}

func (m Manager) ecosystem() ecosystem {
	all := ecosystems()
	return all[max(0, slices.IndexFunc(all, func(e ecosystem) bool { return e.manager == m }))] // PNPM shares the first
}

// Files are those that a call brings into a box, by their paths there.
type Files struct {
	// Paths are the regular files, and Named the folders that the caller asked for.
	Paths, Named []string
	// Read fails for a file of more than most bytes.
	Read func(name string, most int64) ([]byte, error)
}

// A Skip is a file that names dependencies which are not installed.
type Skip struct {
	// Path is untrusted text, and Why is not.
	Path, Why string
}

const (
	whyUnknown = "install does not know this kind; it takes package-lock.json, pnpm-lock.yaml, requirements.txt, pyproject.toml, uv.lock, go.sum and Cargo.lock"
	whyAside   = "it is not at the top of a project; to install from it, name its folder in files"
	whySecond  = "pnpm-lock.yaml is used in its place"
)

// A TooMuchError says that there are more manifests than a build may be given.
type TooMuchError struct{}

func (TooMuchError) Error() string {
	return fmt.Sprintf("an environment is made for at most %d projects, from %d manifests and lockfiles of %v in all; bring in fewer projects", maxProjects, maxFiles, maxFileBytes)
}

// Find plans the environment for some files. Lacks says why a manager cannot be used,
// if it cannot. Every lockfile is either in the plan or among the skipped.
func Find(files Files, lacks func(Manager) string) (Plan, []Skip, error) {
	f := finder{Files: files, lacks: lacks, folders: map[string][]string{}, plan: Plan{Files: map[string][]byte{}}, room: int64(maxFileBytes)}
	installed := strings.Fields("node_modules .venv venv site-packages .tox .git .next vendor target")
	for _, name := range files.Paths {
		if dir := path.Dir(name); !f.isBelow(dir, installed) {
			f.folders[dir] = append(f.folders[dir], path.Base(name))
		}
	}
	f.dirs = slices.SortedFunc(maps.Keys(f.folders), func(a, b string) int { return cmp.Or(depth(a)-depth(b), strings.Compare(a, b)) })
	for _, names := range f.folders {
		slices.Sort(names)
	}
	var known []string
	for _, e := range ecosystems() {
		f.find(e)
		known = slices.Concat(known, e.locks, e.foreign)
	}
	anyLock := strings.Fields("*.lock *.lockfile *-lock.json *.lock.json *-lock.y*ml Package.resolved")
	for _, dir := range f.dirs {
		for _, name := range matching(f.folders[dir], anyLock) {
			if !matches(name, known) {
				f.skip(dir, whyUnknown, name)
			}
		}
	}
	if len(f.plan.Projects) > maxProjects {
		f.err = TooMuchError{}
	}
	return f.plan, f.skipped, f.err
}

type finder struct {
	Files
	lacks func(Manager) string
	// folders has the names of the files in each of dirs, which has the outer ones first.
	folders map[string][]string
	dirs    []string

	plan    Plan
	skipped []Skip
	room    int64
	err     error
}

// find adds one ecosystem's projects.
func (f *finder) find(e ecosystem) {
	aside := strings.Fields("test tests testdata fixtures __fixtures__ __tests__ example examples samples templates doc docs bench benchmarks third_party")
	tops, before := map[string]bool{}, len(f.plan.Projects)
	var manifests []string
	for _, dir := range f.dirs {
		names := f.folders[dir]
		own, locks, foreign := matching(names, e.manifests), matching(names, e.locks), matching(names, e.foreign)
		for _, name := range own {
			manifests = append(manifests, path.Join(dir, name))
		}
		if len(own)+len(locks)+len(foreign) == 0 {
			foreign = matching(names, e.weak)
		}
		if len(own)+len(locks)+len(foreign) == 0 {
			continue
		}
		f.skip(dir, whyUnknown, foreign...)
		named, nested := slices.Contains(f.Named, dir), hasAbove(tops, dir)
		// All of a box's Python packages go in one place, where two projects' could clash.
		if !named && (f.isBelow(dir, aside) || nested && (len(locks) == 0 || e.manager == Pip)) {
			f.skip(dir, whyAside, locks...)
			continue
		}
		tops[dir] = true
		switch why := f.lacks(e.manager); {
		case len(locks) == 0 && len(foreign) > 0: // the manifest alone would give other versions
		case len(locks) == 0 && nested: // a member, though it was named
		case why != "" && len(locks) > 0:
			f.skip(dir, why, locks...)
		case why != "":
			f.skip(dir, why, own...)
		default:
			f.add(e.manager, dir, locks)
		}
	}
	// A member or a dependency by path may be anywhere.
	if len(f.plan.Projects) > before {
		for _, name := range manifests {
			if f.take(name); e.manager == Go {
				f.take(path.Join(path.Dir(name), "go.sum"))
			}
		}
	}
}

func (f *finder) add(m Manager, dir string, locks []string) {
	if m == NPM && (slices.Contains(locks, "pnpm-lock.yaml") || len(locks) == 0 && f.has(path.Join(dir, "pnpm-workspace.yaml"))) {
		m = PNPM
		f.skip(dir, whySecond, slices.DeleteFunc(slices.Clone(locks), func(name string) bool { return name == "pnpm-lock.yaml" })...)
		// The lockfile has their hashes, so it cannot be installed without them.
		for _, name := range matching(f.folders[path.Join(dir, "patches")], []string{"*.patch"}) {
			f.take(path.Join(dir, "patches/"+name))
		}
	}
	f.plan.Projects = append(f.plan.Projects, Project{Manager: m, Dir: dir})
	for _, name := range locks {
		f.take(path.Join(dir, name))
	}
}

// take gives the build a file if there is one, with those that it names as requirements.
func (f *finder) take(name string) {
	if _, taken := f.plan.Files[name]; taken || f.err != nil || !f.has(name) {
		return
	}
	content, err := f.Read(name, f.room)
	if f.room -= int64(len(content)); err == nil && len(f.plan.Files) == maxFiles {
		err = TooMuchError{}
	}
	isList := func(name string) bool { return matches(path.Base(name), []string{"*.txt", "*.in", "*.pip"}) }
	if f.plan.Files[name], f.err = content, err; !isList(name) {
		return
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // pip will complain of what is damaged
	for _, match := range regexp.MustCompile(`(?m)^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*["']?([^\s"']+)`).FindAllSubmatch(text, -1) {
		if other := path.Join(path.Dir(name), string(match[1])); isList(other) {
			f.take(other)
		}
	}
}

func (f *finder) has(name string) bool {
	_, found := slices.BinarySearch(f.folders[path.Dir(name)], path.Base(name))
	return found
}

func (f *finder) skip(dir, why string, names ...string) {
	for _, name := range names {
		f.skipped = append(f.skipped, Skip{path.Join(dir, name), why})
	}
}

// isBelow reports whether a folder is, or is in, one of those names. What lies above
// the folder that the caller named does not count.
func (f *finder) isBelow(dir string, names []string) bool {
	for ; dir != "." && !slices.Contains(f.Named, dir); dir = path.Dir(dir) {
		if slices.Contains(names, path.Base(dir)) {
			return true
		}
	}
	return false
}

func hasAbove(tops map[string]bool, dir string) bool {
	for dir != "." {
		if dir = path.Dir(dir); tops[dir] {
			return true
		}
	}
	return false
}

func matching(names, patterns []string) (found []string) {
	for _, name := range names {
		if matches(name, patterns) {
			found = append(found, name)
		}
	}
	return found
}

func matches(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		found, _ := path.Match(pattern, name) // the patterns are ours
		return found
	})
}

func depth(dir string) int {
	if dir == "." {
		return 0
	}
	return 1 + strings.Count(dir, "/")
}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
