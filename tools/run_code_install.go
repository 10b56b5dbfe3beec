package tools

import (
	"bytes"
	"slices"
	"strings"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/reply"
)

var installParam = args.Param{
	Name: "install", Kind: args.Flag,
	About: "Have the dependencies that the lockfiles among files name already installed: npm, pnpm, pip, uv, Go and Cargo. " +
		"The first time is slow, and does not count against the timeout; if the call is cut off, repeat it.",
	Needs: call.Mirror, Withheld: "The operator can allow it with a [mirror] in the config.",
}

// A lack watches standard error for the ways in which programs say that a package is missing.
type lack struct {
	parquet, other bool
	// end is what came last, since a phrase may arrive in two parts.
	end []byte
}

func (l *lack) Write(data []byte) (int, error) {
	const longest = 64
	l.end = append(l.end, data...)
	says := func(phrase string) bool { return bytes.Contains(l.end, []byte(phrase)) }
	l.parquet = l.parquet || says("Unable to find a usable engine") || says("Missing optional dependency 'pyarrow")
	l.other = l.other || slices.ContainsFunc([]string{"ModuleNotFoundError", "Cannot find module", "Cannot find package"}, says)
	l.end = append(l.end[:0], l.end[max(0, len(l.end)-longest):]...)
	return len(data), nil
}

// presentLacks says how code can get the packages that it missed.
func presentLacks(r *reply.Reply, h *call.Handle, ran *call.Run, missed *lack) {
	installed, cure := h.Args.Flag(installParam.Name), reply.Own("set install to true")
	if !h.Has(call.Mirror) {
		cure += ", which the operator can allow with a [mirror] in the config"
	}
	venvs := ran.Files.Venvs
	switch {
	case missed.parquet:
		r.Say("pandas needs pyarrow for that, which the image lacks. Name it in a requirements.txt among files, and %s.", cure)
	case installed || !ran.Files.Named:
	case len(venvs) > 0:
		r.Say("%s is a virtual environment of the host's. It does not work in a box, which has another Python. For the project's packages, %s.", venvs[0], cure)
	case missed.other && r.Outcome == reply.Failed && h.Has(call.Mirror):
		r.Say("For the packages that the project's lockfiles name, %s.", cure)
	}
}

// outsideVenvs leaves out the paths that presentLacks accounts for.
func outsideVenvs(paths, venvs []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		return slices.ContainsFunc(venvs, func(venv string) bool { return strings.HasPrefix(name+"/", venv+"/") })
	})
}
