package image

import (
	"context"
	"time"

	"cofferdam/internal/base/units"
)

// Info describes what a name stands for.
type Info struct {
	Name string
	// Digest is empty if the name stands for nothing.
	Digest   string
	Spec     Spec
	Imported bool
	// Contents are what a box will have: for an image that is yet to be built,
	// what the recipe promises.
	Contents Contents
	// Size and Built are zero if the manifest is lost.
	Size  units.Size
	Built time.Time
	// Problem says why the image cannot be used as it is.
	Problem error
	// Buildable says that Ensure would mend the problem.
	Buildable bool
}

// Describe looks at an image, as quickly as Ensure does, and builds nothing.
func (s *Store) Describe(ctx context.Context, name string) Info {
	name, err := checkName(name)
	if err != nil {
		return Info{Problem: err}
	}
	b, m, lock, err := s.inspect(ctx, name, false)
	info := Info{Name: name, Spec: b.Spec, Imported: b.Imported, Built: m.Built, Contents: m.Contents}
	if err == nil {
		lock.Close()
	} else if info.Problem = needsPerson(name, b, err); info.Problem == nil {
		info.Problem, info.Buildable = err, true
		if b.Spec.From == "" {
			info.Contents = b.Spec.promised()
		}
	}
	if b.Digest != "" {
		info.Digest = digestPrefix + b.Digest
	}
	for _, f := range m.Files {
		info.Size += units.Size(f.Size)
	}
	return info
}

// List describes every image that has a name, in the order of the names.
func (s *Store) List(ctx context.Context) ([]Info, error) {
	names, err := s.names()
	infos := make([]Info, len(names))
	for i, name := range names {
		infos[i] = s.Describe(ctx, name)
	}
	return infos, err
}
