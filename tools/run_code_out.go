package tools

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// An output is a file from out/. It may lack a place on the host, or a URI.
type output struct {
	name, place, uri string
	size             int64
}

// outputsOf joins what was saved with what can be read, in order and by the path in the box.
func outputsOf(out call.Left) (list []*output, byName map[string]*output) {
	byName = map[string]*output{}
	find := func(name string, size int64) *output {
		if name = wire.OutFolder + "/" + name; byName[name] == nil {
			byName[name] = &output{name: name, size: size}
			list = append(list, byName[name])
		}
		return byName[name]
	}
	for i, file := range out.Files {
		if o := find(file.Name, file.Size); i < len(out.Links) {
			o.uri = out.Links[i].URI
		}
	}
	for _, file := range out.Saved.Saved {
		find(file.Name, file.Size).place = path.Join(out.Saved.Folder, file.Path)
	}
	return list, byName
}

// presentLeft says where the files in out/ are. It is all in the text, since no client
// hands a link to the person, and some hide links from the model.
func presentLeft(r *reply.Reply, out call.Left, outputs []*output) {
	r.Links = out.Links
	if n := len(out.Saved.Saved); n > 0 {
		r.Say("Saved %s from out/ in %s, where the user can open them.", reply.Count(n, "file"), out.Saved.Folder)
	}
	if n := len(out.Files); n > 0 {
		r.Say("Kept %s from out/ for up to %v, to be read by URI with read_file or as MCP resources.", reply.Count(n, "file"), units.Duration(kept.Output.Life))
		if len(r.Links) < n {
			r.Say("Only the first %d are linked. To link them all, put them in one archive.", len(r.Links))
		}
		if len(out.Saved.Saved)+out.Saved.Lost == 0 {
			r.Say("None is saved where the user could open it. The operator can have them saved with --output-dir.")
		}
	}
	if out.Lost > 0 {
		r.Say("%s from out/ could not be linked: %s.", reply.Count(out.Lost, "file"), reply.Sentence(out.Reason))
	}
	if out.Saved.Lost > 0 {
		r.Say("%s from out/ could not be saved: %s.", reply.Count(out.Saved.Lost, "file"), reply.Sentence(out.Saved.Reason))
	}
	if len(outputs) == 0 {
		return
	}
	var list strings.Builder
	shown := min(len(outputs), maxListed)
	for _, o := range outputs[:shown] {
		fmt.Fprintf(&list, "%s\t%v\t%s\t%s\n", roots.OneLine(o.name), units.Size(o.size), roots.OneLine(cmp.Or(o.place, "not saved")), cmp.Or(o.uri, "not linked"))
	}
	r.Parts = append(r.Parts, listPart("Files from out/, with size, place and URI", list.String(), shown, len(outputs)))
}
