package server

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/auth"
	"cofferdam/internal/host/args"
	"cofferdam/tools"
)

// dispatcher is the only tool that mcp-go knows of. The library holds one fixed
// set for all callers, while ours differ by caller and change on a reload, so
// every call is routed to this one and every listing is written by us.
const dispatcher = "dispatch"

func (s *Server) offerTools(hooks *mcpserver.Hooks) {
	s.mcp.AddTool(mcp.NewTool(dispatcher), s.callTool)
	hooks.AddBeforeCallTool(func(ctx context.Context, _ any, request *mcp.CallToolRequest) {
		visitOf(ctx).tool, request.Params.Name = request.Params.Name, dispatcher
	})
	hooks.AddAfterListTools(func(ctx context.Context, _ any, _ *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
		result.Tools = s.toolsFor(visitOf(ctx).caller)
		if habitsOf(visitOf(ctx).client(ctx).Client).checksArguments {
			for i, tool := range result.Tools {
				result.Tools[i].RawInputSchema = args.WithUnions(tool.RawInputSchema)
			}
		}
	})
}

// toolsFor lists what both the caller's profile and its token allow.
func (s *Server) toolsFor(caller auth.Caller) []mcp.Tool {
	list := []mcp.Tool{}
	for _, d := range s.cfg.Tools.Definitions(caller) {
		if !caller.Can(d.Scope) {
			continue
		}
		list = append(list, mcp.Tool{
			Name: d.Name, Title: d.Title, Description: d.Description, RawInputSchema: d.Schema,
			Annotations: mcp.ToolAnnotation{
				Title: d.Title, ReadOnlyHint: new(d.ReadOnly), IdempotentHint: new(d.Idempotent),
				OpenWorldHint: new(d.OpenWorld), DestructiveHint: new(d.Destructive),
			},
		})
	}
	return list
}

func (s *Server) callTool(ctx context.Context, request mcp.CallToolRequest) (_ *mcp.CallToolResult, err error) {
	defer s.contain(&err)
	v := visitOf(ctx)
	p := request.Params
	result, more, err := s.call(ctx, v.request(v.tool, v.arguments), p.Meta, p.MultiRoundTripParams)
	switch {
	case err != nil:
		return nil, err
	case more != nil:
		return more.ToolResult(), nil
	}
	return &mcp.CallToolResult{
		Result:  mcp.Result{Meta: resultMeta(result)},
		Content: content(ctx, result),
		IsError: habitsOf(v.client(ctx).Client).isError(result),
	}, nil
}

func (s *Server) unknownTool(caller auth.Caller, name string) error {
	var names []string
	for _, tool := range s.toolsFor(caller) {
		names = append(names, tool.Name)
	}
	text := "unknown tool"
	// The name is repeated only if nothing in it could render.
	if name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_-") == "" {
		text += fmt.Sprintf(" %+q", name)
	}
	if len(names) > 0 {
		text += "; the tools are " + strings.Join(names, ", ")
	}
	return rpcError{mcp.INVALID_PARAMS, text}.exposed()
}

// fetchPrompt is the reference fetch server's one prompt, and also the name of
// the tool that serves it.
const fetchPrompt = "fetch"

// promptLength is the most that the tool returns, since a prompt cannot page.
const promptLength = 100_000

func (s *Server) offerPrompt(hooks *mcpserver.Hooks) {
	if _, offered := s.cfg.Tools.Scope(fetchPrompt); !offered {
		return
	}
	mcpserver.WithPromptCapabilities(false)(s.mcp)
	s.mcp.AddPrompt(mcp.NewPrompt(fetchPrompt,
		mcp.WithPromptDescription("Fetch a URL and extract its contents as markdown"),
		mcp.WithArgument("url", mcp.ArgumentDescription("URL to fetch"), mcp.RequiredArgument()),
	), s.getPrompt)
	hooks.AddAfterListPrompts(func(ctx context.Context, _ any, _ *mcp.ListPromptsRequest, result *mcp.ListPromptsResult) {
		for _, tool := range s.toolsFor(visitOf(ctx).caller) {
			if tool.Name == fetchPrompt {
				return
			}
		}
		result.Prompts = []mcp.Prompt{}
	})
}

func (s *Server) getPrompt(ctx context.Context, request mcp.GetPromptRequest) (_ *mcp.GetPromptResult, err error) {
	defer s.contain(&err)
	p := request.Params
	if p.Arguments["url"] == "" {
		return nil, rpcError{mcp.INVALID_PARAMS, "URL is required"}.exposed()
	}
	arguments, _ := json.Marshal(map[string]any{"url": p.Arguments["url"], "max_length": promptLength})
	result, more, err := s.call(ctx, visitOf(ctx).request(fetchPrompt, arguments), p.Meta, p.MultiRoundTripParams)
	switch {
	case err != nil:
		return nil, err
	case more != nil:
		return more.PromptResult(), nil
	}
	prompt := &mcp.GetPromptResult{Result: mcp.Result{Meta: resultMeta(result)}, Description: "Contents of the URL"}
	if result.Meta.Outcome != tools.OK {
		prompt.Description = "Failed to fetch the URL"
	}
	for _, item := range content(ctx, result) {
		prompt.Messages = append(prompt.Messages, mcp.NewPromptMessage(mcp.RoleUser, item))
	}
	return prompt, nil
}
