package server

import (
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"
)

const (
	outputTemplate = "cofferdam://out/{call}/{+path}{?offset}"
	logTemplate    = "cofferdam://log/{call}/{stream}{?offset}"
	// maxOutput is the most that one read returns.
	maxOutput = 4 << 20
	// roomTime is how long a read waits for its subject to take earlier replies.
	roomTime = 30 * time.Second
)

// offerOutputs serves the files that code leaves in out/ as resources. As with tools,
// mcp-go holds one set for all callers, so it gets only the template and each listing
// is written by us.
func (s *Server) offerOutputs(hooks *mcpserver.Hooks) {
	mcpserver.WithResourceCapabilities(false, false)(s.mcp)
	template := mcp.NewResourceTemplate(outputTemplate, "out", mcp.WithTemplateDescription(
		"A file that your run_code call left in out/, kept for a while. With offset, its exact bytes from there, up to 4 MiB."))
	read := func(ctx context.Context, request mcp.ReadResourceRequest) (_ []mcp.ResourceContents, err error) {
		defer s.contain(&err)
		return s.readOutput(ctx, request.Params.URI)
	}
	s.mcp.AddResourceTemplate(template, read)
	s.mcp.AddResourceTemplate(mcp.NewResourceTemplate(logTemplate, "log", mcp.WithTemplateDescription(
		"All of stdout or stderr of your run_code call, if its result was cut. It takes offset too.")), read)
	hooks.AddAfterListResources(func(ctx context.Context, _ any, _ *mcp.ListResourcesRequest, result *mcp.ListResourcesResult) {
		result.Resources = []mcp.Resource{}
		for _, link := range s.cfg.Tools.Outputs(visitOf(ctx).caller) {
			result.Resources = append(result.Resources, mcp.Resource{URI: link.URI, Name: link.Name, MIMEType: link.MIME, Size: &link.Size})
		}
	})
}

func (s *Server) readOutput(ctx context.Context, uri string) ([]mcp.ResourceContents, error) {
	v := visitOf(ctx)
	waiting, cancel := context.WithTimeout(ctx, roomTime)
	defer cancel()
	if over := v.tab.Await(waiting, maxOutput); over != nil {
		return nil, rpcError{mcp.INTERNAL_ERROR, "busy: " + over.Cause}.exposed()
	}
	output, err := s.cfg.Tools.ReadOutput(ctx, v.caller, uri)
	v.tab.Hold(min(len(output.Blob)+len(output.Text), maxOutput))
	switch {
	case errors.Is(err, fs.ErrNotExist) && !mcpserver.IsModernRequest(ctx):
		return nil, rpcError{mcp.RESOURCE_NOT_FOUND, err.Error()}.exposed()
	case err != nil:
		return nil, rpcError{mcp.INVALID_PARAMS, err.Error()}.exposed()
	case output.Blob != nil:
		return []mcp.ResourceContents{mcp.BlobResourceContents{URI: uri, MIMEType: output.MIME, Blob: base64.StdEncoding.EncodeToString(output.Blob)}}, nil
	}
	return []mcp.ResourceContents{mcp.TextResourceContents{URI: uri, MIMEType: output.MIME, Text: output.Text}}, nil
}
