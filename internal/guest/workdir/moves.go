package workdir

import (
	"bytes"
	"crypto/sha256"
	"hash/maphash"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/wire"
)

// A move shows as two differences, and applying only the removal would lose the
// file. So each removed file is looked for among the written ones. A wrong guess
// loses nothing: the two are then applied together, or both named as left out.

const (
	// maxSought bounds the bytes that are searched for samples, in each file and in all.
	maxSoughtEach, maxSought = 4 << 20, 32 << 20
	// maxHidden bounds the names looked at in the folders that a survey passes over.
	// More than maxHiddenSought are an install, in which any line is to be found.
	maxHidden, maxHiddenSought = 50_000, 200
	// A line counts by its first sampleBytes, and not if it is shorter than leastSample.
	leastSample, sampleBytes = 4, 48
)

// A likeness is what the box remembers of a file of the host's, beside its sum.
type likeness struct {
	id      identity
	samples samples
}

// samples are the hashes of a few lines, by which a file is known after an edit.
// Zero is none.
type samples [8]uint32

func (d *Dir) hashLine(text []byte) uint32 {
	line, _, _ := bytes.Cut(text[:min(len(text), sampleBytes)], []byte("\n"))
	if line = bytes.TrimSpace(line); len(line) < leastSample {
		return 0
	}
	return uint32(maphash.Bytes(d.seed, line))
}

// sample reads only the lines that it takes, since every file that is brought in pays for it.
func (d *Dir) sample(text []byte) (s samples) {
	at := 0
	for i := range s {
		s[i] = d.hashLine(text[at:])
		if slices.Contains(s[:i], s[i]) {
			s[i] = 0
		}
		at = max(at, len(text)*(i+1)/len(s)-1)
		end := bytes.IndexByte(text[at:min(len(text), at+1024)], '\n')
		if end < 0 {
			break
		}
		at += end + 1
	}
	return s
}

func (d *Dir) sampleFile(name string, seen sight) samples {
	return d.sample(d.head(name, seen, 64<<10))
}

// head returns as much of a file's start as can be read.
func (d *Dir) head(name string, seen sight, most int64) (text []byte) {
	if seen.Kind != wire.Regular {
		return nil
	}
	_ = d.with(name, seen, func(content *io.SectionReader) error {
		text = make([]byte, min(most, content.Size()))
		n, err := io.ReadFull(content, text)
		text = text[:n]
		return err
	})
	return text
}

func (f *difference) first() *difference {
	for f.with != nil {
		if f.with.with != nil {
			f.with = f.with.with
		}
		f = f.with
	}
	return f
}

func bind(a, b *difference) {
	if a, b = a.first(), b.first(); a != b {
		b.with = a
	}
}

// A search looks for where the removed files went.
type search struct {
	*Survey
	// lost are the removals that have not been found yet, and written is where they may be.
	lost, written []*difference
	// whole are the written files that have been found to be a removed one.
	whole map[*difference]bool
}

// bindMoves binds the differences that are one change.
func (s *Survey) bindMoves() {
	m := search{Survey: s, whole: map[*difference]bool{}}
	byPath := map[string]*difference{}
	for _, f := range s.differences {
		if byPath[f.path] = f; !f.isRemoval() {
			m.written = append(m.written, f)
		} else {
			m.lost = append(m.lost, f)
		}
	}
	// A file that takes a folder's place, or the other way round, needs the other gone.
	for _, f := range s.differences {
		for dir := path.Dir(f.path); dir != "."; dir = path.Dir(dir) {
			if above := byPath[dir]; above != nil {
				bind(above, f)
			}
		}
	}
	m.byIdentity(m.written)
	m.bySum(m.written)
	var passed []string
	for _, e := range s.passed {
		if wire.Reason(e.Tag) == wire.ToolsOwn {
			passed = append(passed, e.Path)
		}
	}
	hidden := m.hidden(passed, wire.ToolsOwn)
	m.byIdentity(hidden)
	hidden = append(hidden, m.hidden(s.dir.scratch, wire.Unplaced)...)
	m.bySum(hidden)
	if len(hidden) > maxHiddenSought {
		hidden = nil
	}
	m.bySamples(slices.Concat(m.written, hidden))
	m.byName()
}

// find binds each lost file to the one that where returns, if any.
func (m *search) find(where func(lost *difference) *difference) {
	m.lost = slices.DeleteFunc(m.lost, func(lost *difference) bool {
		to := where(lost)
		if to != nil {
			m.bind(lost, to)
		}
		return to != nil
	})
}

func (m *search) bind(from, to *difference) {
	if bind(from, to); to.hidden && !m.whole[to] {
		m.differences = append(m.differences, to)
	}
	m.whole[to] = true
}

// byIdentity finds what was renamed, even if another file has taken its place.
func (m *search) byIdentity(written []*difference) {
	ids := map[identity]*difference{}
	for _, f := range written {
		ids[f.seen.id] = f
	}
	for _, f := range m.written {
		if f.isNew() {
			continue
		}
		if to := ids[f.node.likeness.id]; to != nil && to != f {
			m.bind(f, to)
		}
	}
	m.find(func(lost *difference) *difference { return ids[lost.node.likeness.id] })
}

// bySum finds what was copied.
func (m *search) bySum(written []*difference) {
	sizes, sums := map[int64]bool{}, map[[sha256.Size]byte][]*difference{}
	for _, lost := range m.lost {
		sizes[lost.node.host.Size] = lost.node.host.Size > 0
	}
	// Of several copies, those that are changes come first.
	for _, isChange := range []bool{true, false} {
		for _, f := range written {
			if f.seen.Kind != wire.Regular || !sizes[f.seen.Size] || (f.reason == 0) != isChange {
				continue
			}
			if sum, ok := m.dir.sum(f.path, f.seen); ok {
				sums[sum] = append(sums[sum], f)
			}
		}
	}
	m.find(func(lost *difference) *difference {
		copies := sums[lost.node.host.Sum]
		if len(copies) == 0 {
			return nil
		}
		if len(copies) > 1 && copies[1].reason == 0 { // so that like files make many small changes
			sums[lost.node.host.Sum] = copies[1:]
		}
		return copies[0]
	})
}

// bySamples finds what was edited on the way, or added to another file.
func (m *search) bySamples(written []*difference) {
	// A line that this many files share, such as a licence's, tells nothing.
	const common = 8
	sought := map[uint32][]*difference{}
	for _, lost := range m.lost {
		for _, line := range lost.node.likeness.samples {
			if line != 0 && len(sought[line]) <= common {
				sought[line] = append(sought[line], lost)
			}
		}
	}
	best, most := map[*difference]*difference{}, map[*difference]int{}
	room := int64(maxSought)
	for _, f := range written {
		if len(sought) == 0 || room == 0 || m.whole[f] && f.reason == 0 {
			continue
		}
		text, met, votes := m.dir.head(f.path, f.seen, min(room, maxSoughtEach)), map[uint32]bool{}, map[*difference]int{}
		room -= int64(len(text))
		for line := range bytes.Lines(text) {
			hash := m.dir.hashLine(line)
			if owners := sought[hash]; len(owners) > 0 && len(owners) <= common && !met[hash] {
				met[hash] = true
				for _, lost := range owners {
					if votes[lost]++; votes[lost] > most[lost] {
						best[lost], most[lost] = f, votes[lost]
					}
				}
			}
		}
	}
	m.find(func(lost *difference) *difference {
		taken := len(slices.DeleteFunc(slices.Clone(lost.node.likeness.samples[:]), func(line uint32) bool { return line == 0 }))
		if 3*most[lost] < taken {
			return nil
		}
		return best[lost]
	})
}

// byName finds what was packed or converted, in which no line can be seen.
func (m *search) byName() {
	stem := func(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }
	names := map[string]*difference{}
	var archive *difference
	for _, f := range m.written {
		if !f.isNew() || m.whole[f] || f.seen.Kind != wire.Regular {
			continue
		}
		names[path.Base(f.path)], names[stem(path.Base(f.path))] = f, f
		if isArchive(f.path) && (archive == nil || archive.reason == 0) {
			archive = f
		}
	}
	delete(names, "")
	m.find(func(lost *difference) *difference {
		base := path.Base(lost.path)
		if to := names[base]; to != nil {
			return to
		} else if to = names[stem(base)]; to != nil {
			return to
		}
		return archive
	})
}

func isArchive(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(path.Base(name), ".tar.") || slices.Contains([]string{".tar", ".tgz", ".txz", ".zip", ".7z", ".cpio"}, path.Ext(name))
}

// hidden lists the files in folders that the survey did not go into.
func (m *search) hidden(folders []string, reason wire.Reason) (files []*difference) {
	for _, folder := range folders {
		if len(m.lost) == 0 {
			break
		}
		top := m.dir.abs(folder)
		_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			if len(files) == maxHidden {
				return fs.SkipAll
			}
			if name = folder + name[len(top):]; err == nil && !entry.IsDir() && len(name) <= wire.MaxPathBytes {
				files = append(files, &difference{path: name, seen: m.dir.look(name), reason: reason, hidden: true})
			}
			return nil
		})
	}
	return files
}
