// Package tools is the tools that a client can call: one file for each, with its
// arguments and its wording. A tool works through a call.Handle, and so trusts package
// call for every check. It trusts neither its arguments nor anything from a box.
package tools

import (
	"slices"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/reply"
)

// All returns every tool, with those of the reference servers that compat names.
func All(compat []string) []call.Tool {
	all := []call.Tool{runCodeTool(), jobTool(), fetchURLTool(), readFileTool()}
	if slices.Contains(compat, "fetch") {
		all = append(all, compatFetchTool())
	}
	if !slices.Contains(compat, "filesystem") {
		return append(all, applyChangesTool())
	}
	return slices.Concat(all, filesystemTools(), []call.Tool{applyChangesTool()}, referenceWriteTools())
}

func always(args.Values) bool { return true }

// What a transport, or a program that embeds the server, sees of a call.
type (
	// A Definition describes a tool to one caller.
	Definition = call.Definition
	// A Request is one call by an authenticated caller.
	Request = call.Request
	// A Question must be put to a person before the call can go on.
	Question = reply.Question
	// An Answer replies to a Question.
	Answer = call.Answer
	// A Result is ready for the client: capped, neutralized and on record.
	Result = reply.Result
	// A Room is how much a Result may hold.
	Room = reply.Room
	// An Image follows the text of a Result.
	Image = reply.Image
	// A Link leads to a file that code left in out/.
	Link = reply.Link
	// An Output is what a Link leads to.
	Output = call.Output
	// Meta is sent as _meta["cofferdam/call"].
	Meta = reply.Meta
	// SessionMeta names the session that a call ran in.
	SessionMeta = reply.SessionMeta
	// An Outcome is how a call ended. All but OK are errors to the client.
	Outcome = reply.Outcome
)

// The outcomes.
const (
	OK      = reply.OK
	Failed  = reply.Failed
	Invalid = reply.Invalid
	Denied  = reply.Denied
	Limit   = reply.Limit
	Busy    = reply.Busy
	Error   = reply.Error
)
