package roots

import (
	"path/filepath"
	"slices"
)

// Spell returns a caller's path as this host writes it, without opening anything.
func (w *Writer) Spell(path string) (string, error) {
	expanded, err := w.l.guard.expand(path)
	if err != nil {
		return "", about(path, err)
	}
	return w.l.respell(expanded), nil
}

// Resolve turns a path as a caller writes it into one for a Writer. It follows
// the links that stay in the writable folders, and the last name only if follow
// is set. The path need not exist.
func (w *Writer) Resolve(path string, follow bool) (string, error) {
	expanded, err := w.Spell(path)
	if err != nil {
		return "", err
	}
	spellings := []string{expanded}
	if !filepath.IsAbs(expanded) {
		spellings = nil
		for _, r := range w.l.roots {
			spellings = append(spellings, filepath.Join(r.given, expanded))
		}
	}
	// A relative path goes to the folder that has the most of it.
	var best []string
	var fewest int
	for _, spelling := range spellings {
		real, missing, err := w.resolve(spelling, follow)
		switch {
		case err != nil && len(spellings) > 1 && w.about(path, err).Rule == w.outside().Rule:
		case err != nil:
			return "", w.about(path, err)
		case best == nil || missing < fewest:
			best, fewest = []string{real}, missing
		case missing == fewest && !slices.Contains(best, real):
			best = append(best, real)
		}
	}
	switch len(best) {
	case 0:
		return "", about(path, w.outside())
	case 1:
		return best[0], nil
	}
	return "", &Error{Kind: Invalid, Path: path, Reason: "it could be in more than one writable folder; give one of these absolute paths", Candidates: best}
}

// resolve also counts the names at the end of path that do not exist.
func (w *Writer) resolve(path string, follow bool) (real string, missing int, err error) {
	spelled, _, ok := w.l.innermost(path)
	if !ok {
		return "", 0, w.outside()
	}
	// A link named .vscode is as good as the folder, wherever it leads.
	if err := w.judgeName(path, Folder); err != nil {
		return "", 0, err
	}
	if !follow && path != spelled {
		if real, missing, err = w.resolve(filepath.Dir(path), true); err != nil {
			return "", 0, err
		}
		real = filepath.Join(real, filepath.Base(path))
		if n, _ := w.pin(real); n != nil { // an error comes again from Inspect
			n.close()
			return real, 0, nil
		}
		return real, missing + 1, nil
	}
	for dir, rest := path, ""; ; missing++ {
		f, err := w.l.findAbsolute(dir)
		if err == nil {
			f.close()
			return filepath.Join(f.path, rest), missing, nil
		} else if kindOf(err) != Missing {
			return "", 0, err
		}
		dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest)
	}
}
