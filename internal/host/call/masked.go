package call

import (
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/base/mask"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// maxMaskedNamed is how many files, and how many kinds for each, a remark names.
const maxMaskedNamed = 5

// kindName matches the name of a rule, and nothing that could render or instruct.
var kindName = regexp.MustCompile(`^[a-z0-9]{1,14}(-[a-z0-9]{1,14}){0,6}$`)

// sayMasked tells the caller which files it was given with stand-ins.
func (c *call) sayMasked(files []roots.Masked) {
	if len(files) == 0 {
		return
	}
	var format []string
	var values []any
	for _, file := range files[:min(len(files), maxMaskedNamed)] {
		kinds := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(file.Kinds))), func(kind string) bool { return !kindName.MatchString(kind) })
		format, values = append(format, "%s (%s)"), append(values, file.Path, reply.Own(strings.Join(kinds[:min(len(kinds), maxMaskedNamed)], ", ")))
	}
	if more := len(files) - len(format); more > 0 {
		format, values = append(format, "and %d more"), append(values, more)
	}
	c.remark("Credentials are replaced by stand-ins ("+mask.Mark+"_…) in "+strings.Join(format, ", ")+
		". The real files keep their values, also through edits. To see one, add its file to `allow` under [files] in cofferdam.toml.", values...)
}

// liftMasking tells the box which documents `allow` covers. It masks the text of all others.
func liftMasking(jobs []wire.Extract, sources []wire.Source) {
	for i, source := range sources {
		if file, ok := source.(interface{ Masks() bool }); ok {
			jobs[i].Unmasked = !file.Masks()
		}
	}
}

// maskedIn returns what was replaced in sources, by the host or as they were converted.
func maskedIn(sources []wire.Source, docs []wire.Document) (files []roots.Masked) {
	for i, source := range sources {
		switch source := source.(type) {
		case *roots.File:
			if kinds := slices.Concat(source.Masked(), docs[i].Masked); len(kinds) > 0 {
				files = append(files, roots.Masked{Path: source.Path, Kinds: kinds})
			}
		case *roots.Stream:
			if files = append(files, source.Masked()...); len(docs[i].Masked) > 0 {
				files = append(files, roots.Masked{Path: "converted documents", Kinds: docs[i].Masked})
			}
		}
	}
	return files
}

// sayWithheld tells what the box took out of repositories' histories.
func (c *call) sayWithheld(histories []wire.Entry) {
	for _, h := range histories[:min(len(histories), maxMaskedNamed)] {
		if h.Kind == wire.Folder {
			c.remark("Left out: all of git's objects in %s, since the box could not check them for denied files. "+
				"That takes git in the image, a repository that `git fsck` passes, and room on the disk for a second copy.", h.Path)
		} else {
			c.remark("Withheld from the history in %s: %s of denied files, which git shows as a one-line stand-in.", h.Path, reply.Count(h.Size, "version"))
		}
	}
}
