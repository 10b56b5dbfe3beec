package tools

import (
	"context"
	"errors"
	"strings"

	"cofferdam/auth"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
)

// writeTool words the errors of package roots as those of a write.
func writeTool(name, title string, effect call.Effect, run func(context.Context, *call.Handle) (reply.Reply, error), about string, params ...args.Param) call.Tool {
	return call.Tool{
		Name: name, Title: title, Scope: auth.WriteFile, Effect: effect, Params: params, UsesRoots: always,
		Describe: func(offer call.Offer) string { return about + "\n" + describeWritable(offer.Grant) },
		Run: func(ctx context.Context, h *call.Handle) (reply.Reply, error) {
			r, err := run(ctx, h)
			if e, ok := errors.AsType[*roots.Error](err); ok {
				refused := reply.ForPath(e)
				refused.Lines[0].Format = strings.Replace(refused.Lines[0].Format, "Cannot read", "Nothing was changed. Cannot change", 1)
				refused.Lines = append(refused.Lines, r.Lines...)
				return reply.Reply{}, &reply.Refusal{Reply: refused}
			}
			return r, err
		},
	}
}

func describeWritable(grant *policy.Grant) string {
	folders := grant.Writable().Paths()
	if len(folders) == 0 {
		return "No folder may be changed."
	}
	for i, folder := range folders {
		folders[i] = neutralize.Line(folder, neutralize.Keep, reply.MaxValueBytes)
	}
	text := "Folders that may be changed: " + strings.Join(folders, ", ") +
		". Credential files, .git and the config of editors, shells and MCP clients are refused."
	if grant.Writes != policy.WritesAllow {
		text += " A person is shown each change, and must approve it."
	}
	return text
}
