//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/internal/host/neutralize"
)

// A resourceReader is the server that a link came from.
type resourceReader interface {
	ReadResource(context.Context, mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error)
}

// saveLinks saves under dir each file that a result links to, and says where.
func saveLinks(ctx context.Context, server resourceReader, result *mcp.CallToolResult, dir *os.Root) error {
	var errs []error
	for _, link := range linksIn(result) {
		name, err := saveLink(ctx, server, link, dir)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s was not saved: %w", neutralize.Printable(link.Name), err))
			continue
		}
		fmt.Fprintln(os.Stderr, "Saved", filepath.Join(dir.Name(), name))
	}
	return errors.Join(errs...)
}

func linksIn(result *mcp.CallToolResult) (links []mcp.ResourceLink) {
	for _, item := range result.Content {
		if link, ok := item.(mcp.ResourceLink); ok {
			links = append(links, link)
		}
	}
	return links
}

// saveLink leaves the whole file or none. Whatever answers at --url may not be
// Cofferdam, so a name may neither leave the folder nor be hidden in it.
func saveLink(ctx context.Context, server resourceReader, link mcp.ResourceLink, dir *os.Root) (string, error) {
	if !fs.ValidPath(link.Name) || strings.Contains("/"+link.Name, "/.") || neutralize.Printable(link.Name) != link.Name || link.Size == nil {
		return "", errors.New("the link has no size, or its name is not a plain relative path")
	}
	file, name, err := createBeside(dir, link.Name)
	if err != nil {
		return "", err
	}
	if err := errors.Join(download(ctx, server, link, file), file.Close()); err != nil {
		return "", errors.Join(err, dir.Remove(name))
	}
	return name, nil
}

// createBeside replaces nothing: if plot.png is there, it makes plot-2.png.
func createBeside(dir *os.Root, wanted string) (*os.File, string, error) {
	if err := dir.MkdirAll(path.Dir(wanted), 0o755); err != nil {
		return nil, "", err
	}
	ext := path.Ext(wanted)
	for n, name := 2, wanted; ; n++ {
		file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if !errors.Is(err, fs.ErrExist) {
			return file, name, err
		}
		name = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(wanted, ext), n, ext)
	}
}

// download reads by offset, which gives the exact bytes even of a text file.
func download(ctx context.Context, server resourceReader, link mcp.ResourceLink, to io.Writer) error {
	for offset := int64(0); offset < *link.Size; {
		read, err := server.ReadResource(ctx, mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: fmt.Sprintf("%s?offset=%d", link.URI, offset)}})
		if err != nil {
			return serverError(err)
		}
		var blob mcp.BlobResourceContents
		if len(read.Contents) == 1 {
			blob, _ = read.Contents[0].(mcp.BlobResourceContents)
		}
		data, err := base64.StdEncoding.DecodeString(blob.Blob)
		if offset += int64(len(data)); err != nil || len(data) == 0 || offset > *link.Size {
			return fmt.Errorf("the server did not send the %d bytes that it announced", *link.Size)
		}
		if _, err := to.Write(data); err != nil {
			return err
		}
	}
	return nil
}
