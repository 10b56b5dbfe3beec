package roots

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/base/gitindex"
	"cofferdam/internal/base/mask"
	"cofferdam/internal/base/seam"
)

// A Masked is a file that was given with stand-ins for credentials of these kinds.
type Masked struct {
	// Path is untrusted text.
	Path  string
	Kinds []string
}

// maskedAs returns the name by which package mask judges a file, and false if
// `allow` lifts the masking.
func (l *lookup) maskedAs(hostPath string) (name string, masked bool) {
	if l.trail.judge(&l.guard.rules, hostPath).Excepted || seam.Off("masking") {
		return "", false
	}
	// A root may itself be a folder like .claude.
	rootPath, _ := l.holding(hostPath)
	if name = relative(hostPath, rootPath); strings.HasPrefix(filepath.Base(rootPath), ".") {
		name = filepath.Base(rootPath) + "/" + name
	}
	return name, true
}

// maskedInBox reports whether code gets a file masked too. What git tracks is the
// project itself, and would show as changed.
func (l *lookup) maskedInBox(hostPath, name string, size int64, head func() []byte) bool {
	if _, inner, ok := strings.Cut(hostPath, "/.git/"); ok {
		// Remotes' URLs are also in logs and in FETCH_HEAD. Refs and indexes have none.
		base := filepath.Base(inner)
		return !strings.Contains("/"+inner, "/objects/") && base != "index" && base != "packed-refs" && !strings.HasPrefix(base, "sharedindex.") &&
			(!strings.Contains("/"+inner, "/refs/") || strings.Contains("/"+inner, "/logs/")) && !strings.HasSuffix(base, ".sample")
	}
	return !l.tracks(hostPath) && mask.IsSettingsOrScript(name, size, head)
}

// masked returns what is sent of an item. It notes what was replaced as it is closed.
func (s *Selection) masked(l *lookup, it *Item, content io.ReadCloser) io.ReadCloser {
	file, ok := content.(*os.File)
	if !ok { // a database's copy
		return content
	}
	name, masked := l.maskedAs(it.HostPath)
	judged := it.HostPath
	if strings.Contains("/"+it.Path, "/.git/") { // on the host, a worktree's git folder may have any name
		judged, name = "/"+it.Path, it.Path
	}
	if !masked || !s.searched && !l.maskedInBox(judged, name, it.Size, func() []byte { return headOf(file) }) {
		return content
	}
	view := mask.NewView(file, it.Size, name)
	return readCloser{io.NewSectionReader(view, 0, it.Size), func() error {
		if kinds := view.Kinds(); len(kinds) > 0 {
			s.Masked = append(s.Masked, Masked{it.Path, kinds})
		}
		return file.Close()
	}}
}

func headOf(file io.ReaderAt) []byte {
	head := make([]byte, 64)
	n, _ := file.ReadAt(head, 0) // an error comes again when the file is read
	return head[:n]
}

// A checkout is the files that one repository tracks, by their paths from top, in order.
type checkout struct {
	top   string
	paths []string
}

// tracks reports whether git tracks a file. If the index is out of reach, it does not.
func (l *lookup) tracks(hostPath string) bool {
	c := l.checkoutOf(filepath.Dir(hostPath))
	if c == nil {
		return false
	}
	_, found := slices.BinarySearch(c.paths, relative(hostPath, c.top))
	return found
}

func (l *lookup) checkoutOf(dir string) *checkout {
	c, known := l.checkouts[dir]
	if _, inside := l.holding(dir); known || !inside {
		return c
	}
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		c = &checkout{top: dir, paths: l.tracked(dir)}
	} else if dir != "/" {
		c = l.checkoutOf(filepath.Dir(dir))
	}
	if l.checkouts == nil {
		l.checkouts = map[string]*checkout{}
	}
	l.checkouts[dir] = c
	return c
}

func (l *lookup) tracked(top string) (paths []string) {
	read := func(dir, name string) []byte {
		n, err := l.resolve(dir, name, false)
		if err != nil {
			return nil
		}
		defer n.close()
		file, err := l.read(n)
		if err != nil {
			return nil
		}
		defer file.Close()
		data := make([]byte, min(n.info().Size, gitindex.MaxBytes))
		size, _ := io.ReadFull(file, data) // a folder has nothing
		return data[:size]
	}
	// A submodule or a worktree has a file that says where its git folder is.
	dir, gitFolder := top, ".git"
	if elsewhere, ok := strings.CutPrefix(string(read(top, ".git")), "gitdir: "); ok {
		if gitFolder = strings.TrimSpace(elsewhere); filepath.IsAbs(gitFolder) {
			dir = "/"
		}
	}
	entries, _ := gitindex.Parse(read(dir, gitFolder+"/index"))
	for _, e := range entries {
		paths = append(paths, e.Path)
	}
	return paths
}

// A readCloser reads one thing and closes another.
type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }
