package roots

import (
	"io"
	"path"
	"slices"
)

// Read returns up to most bytes of what a box would get of one of the files.
func (s *Selection) Read(it *Item, most int64) ([]byte, error) {
	// Send tells of what is masked, and of what has changed since the walk.
	quiet, item := Selection{set: s.set}, *it
	content, _, err := quiet.content(s.set.lookup(), &item)
	if err != nil {
		return nil, about(it.Path, err)
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, most))
}

// LeaveOut excludes the paths in the box for which covered holds, as it must for all
// that is below them.
func (s *Selection) LeaveOut(covered func(name string) bool) {
	o := &s.Omitted
	for _, names := range []*[]string{&o.Ignored, &o.Unreadable, &o.TooDeep, &o.Denied} {
		for _, name := range *names {
			if covered(name) && !covered(path.Dir(name)) {
				o.Excluded = append(o.Excluded, name)
			}
		}
		*names = slices.DeleteFunc(*names, covered)
	}
	s.Items = slices.DeleteFunc(s.Items, func(it *Item) bool {
		out := covered(it.Path)
		if out && !covered(path.Dir(it.Path)) {
			o.Excluded = append(o.Excluded, it.Path)
		}
		return out
	})
}
