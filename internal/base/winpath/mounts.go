package winpath

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Mount says that this host has a Windows folder at Dir.
type Mount struct {
	Folder Path
	Dir    string
}

// String is the form that ParseMounts reads.
func (m Mount) String() string { return strings.TrimSuffix(m.Folder.String(), `\`) + "=" + m.Dir }

// Mounts are all the Windows folders that this host has.
type Mounts []Mount

// ParseMounts reads texts such as C:=/mnt/c.
func ParseMounts(texts []string) (Mounts, error) {
	var mounts Mounts
	for _, text := range texts {
		windows, dir, found := strings.Cut(text, "=/")
		folder, ok := Parse(windows)
		if !found || !ok {
			return nil, fmt.Errorf(`%q is not a Windows folder and its place on this host; write it like C:=/mnt/c or \\server\share=/mnt/share`, text)
		}
		mount := Mount{folder, path.Clean("/" + dir)}
		if slices.ContainsFunc(mounts, func(m Mount) bool { return m.holds(folder) && mount.holds(m.Folder) && m.Dir != mount.Dir }) {
			return nil, fmt.Errorf("%s is given two places; keep one", folder)
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

// Find returns where this host has p, which is at or below the Dir of the nearest mount.
func (ms Mounts) Find(p Path) (place string, ok bool) {
	nearest := -1
	for _, m := range ms {
		if depth := len(m.Folder.Names); depth > nearest && m.holds(p) {
			nearest, place = depth, path.Join(m.Dir, path.Join(p.Names[depth:]...))
		}
	}
	return place, nearest >= 0
}

func (m Mount) holds(p Path) bool {
	top := m.Folder.Names
	if !strings.EqualFold(m.Folder.Volume, p.Volume) || len(p.Names) < len(top) {
		return false
	}
	if p.InWSL() {
		return slices.Equal(top, p.Names[:len(top)])
	}
	return slices.EqualFunc(top, p.Names[:len(top)], strings.EqualFold)
}

// OnWindows reports whether Windows' rules for names hold at a clean path of this host.
func (ms Mounts) OnWindows(place string) bool {
	return slices.ContainsFunc(ms, func(m Mount) bool {
		return !m.Folder.InWSL() && (place == m.Dir || strings.HasPrefix(place, strings.TrimSuffix(m.Dir, "/")+"/"))
	})
}
