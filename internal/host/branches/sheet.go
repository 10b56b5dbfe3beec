package branches

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"cofferdam/internal/base/mask"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
)

// shownBinary is how much of a binary file's diff is shown, as for a change to files.
const shownBinary = 256 << 10

// Summary has a line for each new commit, the oldest first. It is untrusted text.
func (p *Plan) Summary(ctx context.Context) (string, error) {
	return p.log(ctx, append([]string{"--format=%h %s"}, p.fresh()...)...)
}

func (p *Plan) log(ctx context.Context, args ...string) (string, error) {
	text, err := p.repository.git(ctx, looking, nil, append([]string{"log", "--topo-order", "--reverse"}, args...)...)
	return string(text), err
}

// Sheet is the question for a person, with each commit's own diff, since what one commit
// adds and the next removes comes along too. It is yet to be made inert.
func (p *Plan) Sheet(ctx context.Context, scrub func(string) string) (sheet questions.Sheet, _ error) {
	messages, err := p.log(ctx, append([]string{"--format=commit %h by %an <%ae>%n%w(0,4,4)%B"}, p.fresh()...)...)
	if err != nil {
		return sheet, err
	}
	known, err := p.known(ctx)
	if err != nil {
		return sheet, err
	}
	diffs, err := p.diffs(ctx)
	if err != nil {
		return sheet, err
	}
	count := map[questions.Style]int{}
	for _, part := range diffs {
		for style := range part.Lines() {
			if !part.Binary {
				count[style]++
			}
		}
	}
	sheet.Headline = questions.Headline("Allow a new branch %s?", scrub(p.Branch))
	if p.Old != "" {
		sheet.Headline = questions.Headline("Allow moving the branch %s forward?", scrub(p.Branch))
	}
	sheet.Size = questions.Headline(fmt.Sprintf("%s, +%d -%d lines, in %%s", reply.Count(p.Len(), "new commit"), count[questions.Added], count[questions.Removed]), scrub(p.top))
	sheet.Notes = []string{fmt.Sprintf("It goes from %s to %s. No working file changes, and `cofferdam undo` can put this back.", cmp.Or(short(p.Old), "nothing"), short(p.New))}
	if len(p.hidden) > 0 {
		sheet.Notes = append(sheet.Notes, "Files on the deny list differ too, and are not shown.")
	}
	sheet.Parts = slices.DeleteFunc([]questions.Part{{Title: "Commits", Text: messages}, known}, func(part questions.Part) bool { return part.Text == "" })
	sheet.Parts = append(sheet.Parts, diffs...)
	return sheet, nil
}

// known lists the host's own commits that the branch starts from, or takes in.
func (p *Plan) known(ctx context.Context) (questions.Part, error) {
	isNew := map[string]bool{}
	for _, c := range p.commits {
		isNew[c.id] = true
	}
	var bases []string
	if len(p.commits) == 0 {
		bases = []string{p.New}
	}
	for _, c := range p.commits {
		bases = append(bases, slices.DeleteFunc(slices.Clone(c.parents), func(id string) bool { return isNew[id] })...)
	}
	part, which := questions.Part{Title: "It starts from"}, "--no-walk"
	if p.Old != "" {
		part.Title, which = "It also takes in these, which the repository has already", "^"+p.Old
	}
	if len(bases) == 0 {
		return part, nil
	}
	text, err := p.repository.git(ctx, looking, lines(bases), "log", "--format=%h %s%d", "--stdin", which, "--")
	part.Text = string(text)
	return part, err
}

// diffs has a part for each file of each commit. A merge is compared with its first parent.
func (p *Plan) diffs(ctx context.Context) (parts []questions.Part, _ error) {
	var pairs []string
	for _, c := range p.commits {
		pairs = append(pairs, strings.Join(append([]string{c.id}, c.parents[:min(1, len(c.parents))]...), " "))
	}
	args := []string{"diff-tree", "--stdin", "--patch", "--root", "--text", "--find-renames", "--no-prefix", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none", "--"}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(p.hidden))) {
		args = append(args, ":(exclude,literal)"+name)
	}
	output, err := p.repository.git(ctx, looking, lines(pairs), args...)
	// Every line of a file has a sign before it, so none passes for a heading.
	var commit string
	var file []byte
	end := func() {
		if len(file) > 0 {
			parts, file = append(parts, diffPart(commit, file)), nil
		}
	}
	for line := range bytes.Lines(output) {
		if id := string(line[:min(len(line)-1, 65)]); isObjectID(id) {
			end()
			commit = id
			continue
		} else if bytes.HasPrefix(line, []byte("diff --git ")) {
			end()
		}
		file = append(file, line...)
	}
	end()
	return parts, err
}

func diffPart(commit string, diff []byte) questions.Part {
	header, body, hasLines := bytes.Cut(diff, []byte("\n--- "))
	first, rest, _ := strings.Cut(string(header), "\n")
	names := strings.TrimPrefix(first, "diff --git ")
	verb, name, modes := "change", names[:len(names)/2], ""
	for line := range strings.SplitSeq(rest, "\n") {
		if from, ok := strings.CutPrefix(line, "rename from "); ok {
			verb, name = "move", from
		} else if to, ok := strings.CutPrefix(line, "rename to "); ok {
			name += " to " + to
		} else if strings.HasPrefix(line, "deleted file") {
			verb = "remove"
		} else if strings.HasPrefix(line, "new ") {
			if strings.HasPrefix(line, "new file") {
				verb = "add"
			}
			if mode := line[len(line)-len(modeLink):]; mode != "100644" || verb != "add" {
				modes = " (mode " + mode + ")"
			}
		}
	}
	part := questions.Part{Title: fmt.Sprintf("%s %s %s%s", commit[:7], verb, name, modes), Diff: true, Binary: bytes.IndexByte(body, 0) >= 0}
	if part.Binary && len(body) > shownBinary {
		body = append(body[:shownBinary], "\n\\ The rest of this binary file is NOT SHOWN\n"...)
	}
	if hasLines {
		part.Text = "--- " + hideOld(body, name)
	}
	return part
}

// hideOld masks the credentials in a diff, but for its new lines, which a person must see.
func hideOld(diff []byte, name string) string {
	masked := bytes.Clone(diff)
	mask.Apply(masked, name)
	at := 0
	for line := range bytes.Lines(diff) {
		if line[0] == '+' {
			copy(masked[at:], line)
		}
		at += len(line)
	}
	return string(masked)
}
