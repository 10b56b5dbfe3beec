package server

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/tools"
)

// maxQuestions ends a call that keeps asking. A fetch asks at most once for its
// URL and once for each of its ten redirects.
const maxQuestions = 11

// traceParentLength is fixed by version 00 of W3C Trace Context.
const traceParentLength = 55

// The keys of what revision 2026-07-28 asks a client for.
const approvalInput, rootsInput = "approval", "roots"

// call takes one call through the pipeline. On revision 2026-07-28 it may
// return instead what the client must supply when it tries again; on older ones
// it asks the client and waits.
func (s *Server) call(ctx context.Context, req tools.Request, meta *mcp.Meta, sent mcp.MultiRoundTripParams) (tools.Result, *mcpserver.InputRequestBuilder, error) {
	scope, known := s.cfg.Tools.Scope(req.Tool)
	if !known {
		// The pipeline puts it on record, and the client gets the error that MCP asks for.
		s.cfg.Tools.Call(ctx, req)
		return tools.Result{}, nil, s.unknownTool(req.Caller, req.Tool)
	}
	if !req.Caller.Can(scope) {
		return s.cfg.Tools.Refuse(req, lacksScope(scope)), nil, nil
	}
	if meta != nil && validProgressToken(meta.ProgressToken) {
		p := startProgress(ctx, meta.ProgressToken)
		defer p.stop()
		req.Progress = p.report
	}
	v := visitOf(ctx)
	client := v.client(ctx)
	withRoots := client.Roots && (s.cfg.IgnoreRoots == nil || !s.cfg.IgnoreRoots())
	req.TraceParent, req.CanAsk, req.Passes = traceParent(v, meta), client.Forms, habitsOf(client.Client).passes
	req.Placed = v.baton.wait()
	if mcpserver.IsModernRequest(ctx) {
		result, more := s.callOnce(ctx, req, withRoots && s.cfg.Tools.UsesRoots(req), sent)
		return result, more, settle(ctx, result)
	}
	// Older revisions have no inputResponses, so any that were sent are ignored.
	if withRoots {
		req.ClientRoots = v.roots
	}
	result, err := s.callAndAsk(ctx, req)
	if err != nil {
		return result, nil, err
	}
	return result, nil, settle(ctx, result)
}

// settle accounts for a result. It fails if the client leaves too many unread.
func settle(ctx context.Context, result tools.Result) error {
	t := visitOf(ctx).tab
	if o := result.Meta.Outcome; o == tools.OK || o == tools.Failed || o == tools.Limit {
		t.Forgive()
	}
	size := len(result.Text)
	for _, image := range result.Images {
		size += len(image.Data)
	}
	if over := t.Hold(size); over != nil {
		return rpcError{mcp.INTERNAL_ERROR, fmt.Sprintf("call %s ran, but its result was dropped: %s", result.Meta.CallID, over.Cause)}.exposed()
	}
	return nil
}

// traceParent is the caller's W3C trace context, from the message or else from
// the HTTP header. One that is not well-formed is dropped.
func traceParent(v *visit, meta *mcp.Meta) string {
	parent := v.traceParent
	if meta != nil {
		if sent, ok := meta.AdditionalFields["traceparent"].(string); ok {
			parent = sent
		}
	}
	if len(parent) != traceParentLength || strings.Trim(parent, "0123456789abcdef-") != "" {
		return ""
	}
	return parent
}

func lacksScope(scope string) string {
	return fmt.Sprintf("the token lacks the scope %s; `cofferdam token new --scope %s` mints one that has it", scope, scope)
}

// callOnce keeps nothing between attempts. The answer is the client's word: the
// pipeline checks the signed state that comes with it.
func (s *Server) callOnce(ctx context.Context, req tools.Request, withRoots bool, sent mcp.MultiRoundTripParams) (tools.Result, *mcpserver.InputRequestBuilder) {
	more := mcpserver.NewInputRequestBuilder("")
	if withRoots {
		more.Roots(rootsInput)
		listed := mcpserver.RootsResponse(sent.InputResponses, rootsInput)
		if listed == nil {
			return tools.Result{}, more
		}
		req.ClientRoots = func(context.Context) ([]string, error) { return rootURLs(listed) }
	}
	if answer := mcpserver.ElicitationResponse(sent.InputResponses, approvalInput); answer != nil && req.CanAsk {
		req.Answer = answerTo(sent.RequestState, answer)
	}
	result := s.cfg.Tools.Call(ctx, req)
	if q := result.Question; q != nil {
		return tools.Result{}, more.RequestState(q.State).Elicit(approvalInput, approvalForm(q))
	}
	return result, nil
}

func (s *Server) callAndAsk(ctx context.Context, req tools.Request) (tools.Result, error) {
	v := visitOf(ctx)
	for asked := 0; ; asked++ {
		result := s.cfg.Tools.Call(ctx, req)
		if result.Question == nil {
			return result, nil
		}
		if asked == maxQuestions {
			return s.cfg.Tools.Refuse(req, fmt.Sprintf("the call needed more than %d approvals", maxQuestions)), nil
		}
		req.Answer = v.askPerson(ctx, result.Question)
		// A person takes minutes, in which a token can expire or be revoked.
		again, err := s.authenticate(ctx, v.token, v.remote)
		if err != nil {
			return tools.Result{}, unauthorized(err).exposed()
		}
		req.Caller = again.caller
		if scope, _ := s.cfg.Tools.Scope(req.Tool); !req.Caller.Can(scope) {
			return s.cfg.Tools.Refuse(req, lacksScope(scope)), nil
		}
	}
}

func resultMeta(result tools.Result) *mcp.Meta {
	return &mcp.Meta{AdditionalFields: map[string]any{"cofferdam/call": result.Meta}}
}

func content(ctx context.Context, result tools.Result) []mcp.Content {
	items := []mcp.Content{mcp.NewTextContent(result.Text)}
	for _, image := range result.Images {
		items = append(items, mcp.NewImageContent(base64.StdEncoding.EncodeToString(image.Data), image.MIME))
	}
	for _, link := range result.Links {
		if visitOf(ctx).client(ctx).takesLinks() {
			items = append(items, mcp.ResourceLink{Type: mcp.ContentTypeLink, URI: link.URI, Name: link.Name, MIMEType: link.MIME, Size: &link.Size})
		}
	}
	return items
}
