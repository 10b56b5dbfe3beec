package tools

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// maxListed is how many files a result names before it only counts them.
const maxListed = 30

func runCodeTool() tool {
	return tool{
		name: "run_code", title: "Run code", scope: auth.RunCode,
		params: []param{
			{name: "code", required: true, about: "The whole program."},
			{name: "language", oneOf: []string{wire.Python, wire.JavaScript, wire.Bash}, fallback: wire.Python, about: "The language of code."},
			{name: "stdin", about: "Text for standard input, which is otherwise empty."},
			{name: "timeout_seconds", kind: kindNumber, least: 0.1, about: "How long the code may run."},
			{name: "files", kind: kindList, about: "Files or folders under the roots. Each appears read-only in the working directory, at its path relative to its root."},
			maxLengthParam,
		},
		describe:  describeRunCode,
		openWorld: codeReachesOut,
		run:       runCode,
	}
}

func runCode(ctx context.Context, c *call) (reply, error) {
	timeout, err := c.timeout(c.args.number("timeout_seconds"))
	if err != nil {
		return reply{}, err
	}
	inputs, err := c.collect(ctx, c.args.list("files"))
	if err != nil {
		return reply{}, err
	}
	session, network, err := c.codeNetwork(ctx, len(inputs.List) > 0)
	if err != nil {
		return reply{}, err
	}
	if len(inputs.List) > 0 {
		if err := c.readPrivate(inputs.Paths...); err != nil {
			return reply{}, err
		}
	}

	limits := c.grant.Limits
	keep := c.room.most()*utf8.UTFMax + lookAhead
	stdout, stderr := neutralize.NewStream(keep), neutralize.NewStream(keep)
	job := wire.Call{
		Job: wire.Job{Run: &wire.Run{
			Language: c.args.text("language"), Code: c.args.text("code"), Stdin: c.args.text("stdin"),
			Env: session.Env(), Network: network, Inputs: inputs.List,
			Processes: limits.Processes, OpenFiles: limits.OpenFiles,
		}},
		Sources: inputs.Sources, Network: session.Serve,
		Stdout: stdout, Stderr: stderr, MaxOutput: int64(limits.Output),
	}
	saved := c.saveOutput(&job)
	report, err := c.inBox(ctx, "running the code", job, timeout)
	out := saved()
	if err != nil && report.Isolation == "" {
		return reply{}, err
	}

	r := presentEnd(c, report, err, timeout)
	r.pictures = report.Result.Pictures
	for _, part := range []part{streamPart("stdout", stdout), streamPart("stderr", stderr), writtenPart(report.Result)} {
		if part.size() > 0 {
			r.parts = append(r.parts, part)
		}
	}
	if len(r.parts)+len(r.pictures) == 0 {
		r.lines[0].format += " There was no output."
	}
	if n := len(r.pictures); n == wire.MaxPictures {
		r.say("Attached: %s, which is the most for one call. Any after those are left out.", count(n, "picture"))
	} else if n > 0 {
		r.say("Attached: %s.", count(n, "picture"))
	}
	presentNetwork(&r, session.Report())
	presentFiles(&r, c, report.Result, inputs, out)
	if n := report.Result.Abandoned; n > 0 {
		r.say("Background processes still running when the code ended were killed: %d. To keep their output, wait for them.", n)
	}
	return r, nil
}

// presentEnd says how the code ended. Output stays worth showing after an error.
func presentEnd(c *call, report vmpool.Report, err error, timeout time.Duration) reply {
	code := report.Result.ExitCode
	switch {
	case err != nil:
		return c.explain(err)
	case report.Limit != "":
		r := limitReply(report.Limit, c.grant, timeout)
		// Code that the host killed never got to exit.
		if report.Limit == report.Result.Limit && report.Limit != wire.LimitOutput {
			r.exitCode = &code
			r.say("Exit code %d.", code)
		}
		return r
	case code != 0:
		return reply{outcome: Failed, exitCode: &code, lines: []line{{"Failed with exit code %d.", []any{code}}}}
	}
	return reply{exitCode: &code, lines: []line{{format: "Finished with exit code 0."}}}
}

func streamPart(name own, stream *neutralize.Stream) part {
	return part{label: name + ":", stream: stream, extent: func(shown neutralize.Block) extent {
		if !shown.Truncated {
			return extent{}
		}
		omitted := count(shown.OmittedChars, "character")
		if shown.Text == "" {
			omitted = "all of it"
		} else if shown.OmittedLines > 0 {
			omitted = count(shown.OmittedLines, "line") + " (" + omitted + ")"
		}
		return extent{more: true, line: ownf(
			"%s is %v long; left out: %s. For more, print less or raise max_length (up to %d).", name, units.Size(stream.Len()), omitted, maxLength)}
	}}
}

func writtenPart(result wire.Result) part {
	var list strings.Builder
	shown := min(len(result.Written), maxListed)
	for _, file := range result.Written[:shown] {
		fmt.Fprintf(&list, "%s\t%v\n", roots.OneLine(file.Path), units.Size(file.Size))
	}
	label := own("New files:")
	if total := len(result.Written) + max(result.MoreWritten, 0); total > shown {
		label = ownf("New files (the first %d of %d):", shown, total)
	}
	return part{label: label, text: list.String(), wholeLines: true}
}

// presentFiles says what became of the files that went in and came out.
func presentFiles(r *reply, c *call, result wire.Result, inputs *roots.Inputs, out outdir.Report) {
	// Code often opens a file by the host's path, which is the one that it was asked for by.
	if r.outcome == Failed && len(inputs.List) > 0 {
		r.say("The inputs are in the working directory, at paths such as %s.", inputs.List[0].Path)
	}
	if n := len(inputs.Skipped); n > 0 {
		r.say("%s could not be brought in, being unreadable or not regular, such as %s.", count(n, "file"), inputs.Skipped[0])
	}
	if n := len(out.Saved); n > 0 {
		r.say("Saved %s from out/ in %s.", count(n, "file"), out.Folder)
	}
	renamed := 0
	for _, file := range out.Saved {
		if file.Name != file.Path && renamed < maxNotes {
			r.say("%s was saved as %s.", file.Name, file.Path)
			renamed++
		}
	}
	if out.Lost > 0 {
		r.say("%s from out/ could not be saved: %s.", count(out.Lost, "file"), sentence(out.Reason))
	}
	for _, file := range result.Written {
		if c.grant.Output == nil && strings.HasPrefix(file.Path, "out/") {
			r.say("The files in out/ were not kept. The operator can keep them with --output-dir DIR.")
			break
		}
	}
}
