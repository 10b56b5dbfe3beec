package tools

import (
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

func runCodeTool() tool {
	return tool{
		name: "run_code", title: "Run code", scope: auth.RunCode, effect: runs,
		params: []param{
			{name: "code", required: true, unless: endSessionParam.name, about: "The whole program."},
			{name: "language", oneOf: []string{wire.Python, wire.JavaScript, wire.TypeScript, wire.Bash}, fallback: wire.Python, about: "The language of code."},
			{name: "stdin", about: "Text for standard input, which is otherwise empty."},
			{name: "timeout_seconds", kind: kindNumber, least: 0.1, about: "How long the code may run."},
			{name: "files", kind: kindList, about: "Files or folders under the roots. The code gets its own copy of each in the working directory, at its path relative to its root."},
			{name: "exclude", kind: kindList, about: "Patterns, as in .gitignore, for what to leave out of files."},
			sessionParam, endSessionParam,
			maxLengthParam,
		},
		describe:  describeRunCode,
		openWorld: codeReachesOut,
		usesRoots: func(args arguments) bool { return len(args.list("files")) > 0 },
		run:       runCode,
	}
}

func runCode(ctx context.Context, h *handle) (reply, error) {
	timeout, err := timeoutFor(h.grant, h.args.number("timeout_seconds"))
	if err != nil {
		return reply{}, err
	}
	name, last := h.args.text(sessionParam.name), h.args.flag(endSessionParam.name)
	switch {
	case last && name == "":
		return reply{}, refuse(Invalid, "The argument end_session needs session, to say which one to end.")
	case last && strings.TrimSpace(h.args.text("code")) == "":
		if h.runner.endSession(ctx) {
			return reply{lines: []line{{"Ended the session %s. Its variables and files are gone.", []any{name}}}}, nil
		}
		return reply{lines: []line{{"There is no session %s, so there was nothing to end.", []any{name}}}}, nil
	}
	keep := h.room.most()*utf8.UTFMax + lookAhead
	stdout, stderr := neutralize.NewStream(keep), neutralize.NewStream(keep)
	ran, err := h.runner.run(ctx, program{
		language: h.args.text("language"), code: h.args.text("code"), stdin: h.args.text("stdin"),
		files: h.args.list("files"), exclude: h.args.list("exclude"), timeout: timeout, stdout: stdout, stderr: stderr, last: last,
	})
	if err != nil {
		return reply{}, err
	}

	r := presentEnd(ran, h.grant, timeout)
	if h.emulated && (r.limit == wire.LimitTime || r.limit == wire.LimitCPU) {
		r.say("This server's CPU is emulated, and about 20 times slower than a real one. The operator can get close to native speed with --driver gvisor, or on a host with KVM.")
	}
	r.pictures = ran.Result.Pictures
	for _, part := range []part{streamPart("stdout", stdout), streamPart("stderr", stderr)} {
		if part.size() > 0 {
			r.parts = append(r.parts, part)
		}
	}
	ran.files.present(&r, ran.Result)
	if len(r.parts)+len(r.pictures) == 0 && r.cause == nil {
		r.lines[0].format += " There was no output."
	}
	if n := len(r.pictures); n == wire.MaxPictures {
		r.say("Attached: %s, which is the most for one call. Any after those are left out.", count(n, "picture"))
	} else if n > 0 {
		r.say("Attached: %s.", count(n, "picture"))
	}
	presentNetwork(&r, ran.network)
	if n := ran.Result.Abandoned; n > 0 && ran.lasting && ran.Alive && !last {
		r.say("Background processes: %d. They are frozen between calls, and go on during the next.", n)
	} else if n > 0 {
		r.say("Background processes still running when the code ended were killed: %d. To keep their output, wait for them.", n)
	}
	return r, nil
}

// presentEnd says how the code ended. Output stays worth showing after an error.
func presentEnd(ran *run, grant *policy.Grant, timeout time.Duration) reply {
	code := ran.Result.ExitCode
	switch {
	case ran.err != nil:
		return reply{cause: ran.err}
	case ran.Limit != "":
		r := limitReply(ran.Limit, grant, timeout)
		// Code that the host killed never got to exit.
		if ran.Limit == ran.Result.Limit && ran.Limit != wire.LimitOutput && !ran.Result.Interrupted {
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
