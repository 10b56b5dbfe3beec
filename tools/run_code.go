package tools

import (
	"context"
	"io"
	"regexp"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
)

var (
	sessionParam = args.Param{
		Name: "session", Pattern: regexp.MustCompile(`^[A-Za-z0-9._-]{0,64}$`), Shape: "a name of up to 64 letters, digits and ._-",
		About: "A name of up to 64 letters, digits and ._-. Calls with the same name share variables, files and installed packages.",
		Needs: call.Sessions, Withheld: "The operator can turn sessions on with --sessions N.",
	}
	endSessionParam = args.Param{
		Name: "end_session", Kind: args.Flag, About: "End the session after this call. Only then may code be left out.",
		Needs: call.Sessions, Withheld: sessionParam.Withheld,
	}
)

func runCodeTool() call.Tool {
	return call.Tool{
		Name: "run_code", Title: "Run code", Scope: auth.RunCode, Effect: call.Runs,
		Params: []args.Param{
			{Name: "code", Required: true, Unless: endSessionParam.Name, About: "The whole program."},
			{Name: "language", OneOf: []string{wire.Python, wire.JavaScript, wire.TypeScript, wire.Bash}, Fallback: wire.Python, About: "The language of code."},
			{Name: "stdin", About: "Text for standard input, which is otherwise empty."},
			{Name: "timeout_seconds", Kind: args.Number, Least: 0.1, About: "How long the code may run."},
			{Name: "files", Kind: args.List, About: "Files or folders under the roots. The code gets its own copy of each in the working directory, at its path relative to its root."},
			{Name: "exclude", Kind: args.List, About: "Patterns, as in .gitignore, for what to leave out of files."},
			installParam, sessionParam, endSessionParam, backgroundParam,
			call.MaxLength,
		},
		Describe:  describeRunCode,
		OpenWorld: codeReachesOut,
		// A session follows the host for the files of its earlier calls.
		UsesRoots: func(given args.Values) bool {
			return len(given.List("files")) > 0 || given.Text(sessionParam.Name) != ""
		},
		Concerns:     func(given args.Values) (*kept.Kind, string) { return kept.Session, given.Text(sessionParam.Name) },
		InBackground: func(given args.Values) bool { return given.Flag(backgroundParam.Name) },
		Run:          runCode,
	}
}

func runCode(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	timeout, err := timeoutFor(h)
	if err != nil {
		return reply.Reply{}, err
	}
	name, last := h.Args.Text(sessionParam.Name), h.Args.Flag(endSessionParam.Name)
	switch {
	case last && name == "":
		return reply.Reply{}, reply.Refuse(reply.Invalid, "The argument end_session needs session, to say which one to end.")
	case h.Background && name == "":
		return reply.Reply{}, reply.Refuse(reply.Invalid, "The argument background needs session, which keeps the box while the code runs on. Give any name.")
	case last && strings.TrimSpace(h.Args.Text("code")) == "":
		var r reply.Reply
		found, left := h.Code.EndSession(ctx)
		if found {
			r.Say("Ended the session %s. Its variables and files are gone.", name)
		} else {
			r.Say("There is no session %s, so there was nothing to end.", name)
		}
		presentUnapplied(&r, left)
		return r, nil
	}
	out := newStreams(h.Room)
	var missed lack
	ran, err := h.Code.Run(ctx, call.Program{
		Language: h.Args.Text("language"), Code: h.Args.Text("code"), Stdin: h.Args.Text("stdin"),
		Files: h.Args.List("files"), Exclude: h.Args.List("exclude"), Timeout: timeout, Stdout: out.stdout, Stderr: io.MultiWriter(out.stderr, &missed), Last: last,
		Install: h.Args.Flag(installParam.Name),
	})
	if err != nil {
		return reply.Reply{}, err
	}

	r := presentEnd(ran, h, timeout)
	if h.Emulated && (r.Limit == wire.LimitTime || r.Limit == wire.LimitCPU) {
		r.Say("This server's CPU is emulated, and about 20 times slower than a real one. The operator can get close to native speed with --driver gvisor, or on a host with KVM.")
	}
	r.Pictures, r.Parts = ran.Result.Pictures, out.parts(h.ID)
	presentFiles(&r, ran)
	presentLacks(&r, h, ran, &missed)
	if len(r.Parts)+len(r.Pictures) == 0 && r.Cause == nil {
		r.Lines[0].Format += " There was no output."
	}
	if n := len(r.Pictures); n == wire.MaxPictures {
		r.Say("Attached: %s, which is the most for one call. Any after those are left out.", reply.Count(n, "picture"))
	} else if n > 0 {
		r.Say("Attached: %s.", reply.Count(n, "picture"))
	}
	presentNetwork(&r, ran.Network)
	if n := ran.Result.Abandoned; n > 0 && ran.Lasting && ran.Alive && !last {
		r.Say("Background processes: %d. They are frozen between calls, and go on during the next.", n)
	} else if n > 0 {
		r.Say("Background processes still running when the code ended were killed: %d. To keep their output, wait for them.", n)
	}
	return r, nil
}

// presentEnd says how the code ended. Output stays worth showing after an error.
func presentEnd(ran *call.Run, h *call.Handle, timeout time.Duration) reply.Reply {
	code := ran.Result.ExitCode
	switch {
	case ran.Err != nil:
		return reply.Reply{Cause: ran.Err}
	case ran.Limit != "":
		r := reply.AtLimit(ran.Limit, h.Profile, timeout)
		if ran.Limit == wire.LimitTime && h.Background {
			r.Lines = r.Lines[:1]
			r.Say("A background call may run for %v. The operator can raise --max-job.", h.Profile.MaxJob)
		} else if ran.Limit == wire.LimitTime && h.Has(call.Background) {
			r.Say("%s", useBackground)
		}
		// Code that the host killed never got to exit.
		if ran.Limit == ran.Result.Limit && ran.Limit != wire.LimitOutput && !ran.Result.Interrupted {
			r.ExitCode = &code
			r.Say("Exit code %d.", code)
		}
		return r
	case code != 0:
		return reply.Reply{Outcome: reply.Failed, ExitCode: &code, Lines: []reply.Line{reply.Linef("Failed with exit code %d.", code)}}
	}
	return reply.Reply{ExitCode: &code, Lines: []reply.Line{reply.Linef("Finished with exit code 0.")}}
}

const useBackground reply.Own = "For a long run, give session and background: true."

// timeoutFor is the time that the call asks for, or else gets.
func timeoutFor(h *call.Handle) (time.Duration, error) {
	usual, most, cure := h.Profile.Timeout, h.Profile.MaxTimeout, reply.Own("The operator can raise that with --max-timeout.")
	if h.Background {
		usual, most, cure = h.Profile.MaxJob, h.Profile.MaxJob, "The operator can raise that with --max-job."
	} else if h.Has(call.Background) {
		cure = useBackground
	}
	switch seconds := h.Args.Number("timeout_seconds"); {
	case seconds == 0:
		return time.Duration(usual), nil
	case seconds > time.Duration(most).Seconds():
		return 0, reply.Refuse(reply.Invalid, "The argument timeout_seconds must be at most %s. %s", reply.Ownf("%g", time.Duration(most).Seconds()), cure)
	default:
		return time.Duration(seconds * float64(time.Second)), nil
	}
}

// presentNetwork tells what code could not see the cause of.
func presentNetwork(r *reply.Reply, report egress.Traffic) {
	shown := min(len(report.Denials), reply.MaxNotes)
	for _, denial := range report.Denials[:shown] {
		r.Say("Network: %s.", denial)
	}
	if more := len(report.Denials) - shown + report.MoreDenials; more > 0 {
		r.Say("Network: %s denied as well.", reply.Count(more, "more request"))
	}
	for _, note := range report.Notes[:min(len(report.Notes), reply.MaxNotes)] {
		r.Say("Network: %s", reply.Sentence(note))
	}
}
