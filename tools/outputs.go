package tools

import (
	"errors"
	"io"
	"mime"
	"net/url"
	"path"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/policy"
)

// A Link leads to a file that code left in out/. Only the subject who ran the
// code can read it, and only for a while.
type Link struct {
	URI string
	// Name is a safe form of the file's path under out/.
	Name string
	MIME string
	Size int64
}

const (
	linkScheme, linkHost = "cofferdam", "out"
	// A result's links are few and short enough to leave its message room.
	maxLinks, maxLinkBytes = 200, 64 << 10

	bytesMIME, textMIME = "application/octet-stream", "text/plain"
)

// callOutputs are the files under out/ of one run of code.
type callOutputs struct {
	canLink bool
	bundle  *outdir.Bundle
	// batch is nil unless the operator keeps them too.
	batch *outdir.Batch

	kept   []outdir.Kept
	lost   int
	reason string
	saved  outdir.Report
}

// An origin is what a file was made from, which whoever reads it must be allowed.
type origin struct {
	grant   *policy.Grant
	held    policy.Holdings
	private bool
}

func (c *call) beginOutputs() *callOutputs {
	id := c.record.CallID
	o := &callOutputs{canLink: c.req.CanLink, bundle: c.pipeline.outputs.Begin(c.req.Caller.Identity(), id)}
	if c.grant.Output != nil {
		o.batch = c.grant.Output.Begin(id, c.pipeline.config.Now())
	}
	return o
}

func (o *callOutputs) save(name string) (io.WriteCloser, error) {
	kept := o.bundle.Save(name)
	if o.batch == nil {
		return kept, nil
	}
	saved, err := o.batch.Save(name)
	if saved == nil {
		return kept, err
	}
	return both{io.MultiWriter(kept, saved), kept, saved}, nil
}

type both struct {
	io.Writer
	first, second io.Closer
}

func (b both) Close() error { return errors.Join(b.first.Close(), b.second.Close()) }

// finishOutputs follows the job. Sources are the host's paths that the box has been given.
func (c *call) finishOutputs(o *callOutputs, sources []string) {
	o.kept, o.lost, o.reason = o.bundle.Finish(origin{c.grant, policy.Holdings{Paths: sources}, c.gate.HasRead()})
	if o.batch != nil {
		o.saved = o.batch.Finish()
		for _, file := range o.saved.Saved {
			c.record.FilesWritten = append(c.record.FilesWritten, o.saved.Folder+"/"+file.Path)
		}
	}
}

func (o *callOutputs) present(r *reply) {
	r.links = linksTo(o.kept)
	switch n, lasts := len(o.kept), units.Duration(outdir.Lifetime); {
	case n == 0:
	case !o.canLink:
		r.say("Kept %s from out/ for up to %v, as MCP resources such as %s.", count(n, "file"), lasts, uriOf(o.kept[0]))
	case len(r.links) < n:
		r.say("Kept %s from out/ for up to %v, and linked the first %d. To link them all, put them in one archive.", count(n, "file"), lasts, len(r.links))
	default:
		r.say("Linked %s from out/, to be read within %v.", count(n, "file"), lasts)
	}
	if n := len(o.saved.Saved); n > 0 {
		r.say("Saved %s from out/ in %s.", count(n, "file"), o.saved.Folder)
	}
	renamed := 0
	for _, file := range o.kept {
		if file.Name != file.Path && renamed < maxNotes {
			r.say("%s was saved as %s.", file.Name, file.Path)
			renamed++
		}
	}
	if o.lost > 0 {
		r.say("%s from out/ could not be linked: %s.", count(o.lost, "file"), sentence(o.reason))
	}
	if o.saved.Lost > 0 {
		r.say("%s from out/ could not be saved: %s.", count(o.saved.Lost, "file"), sentence(o.saved.Reason))
	}
}

// linksTo returns links to as many of the files as one message has room for.
func linksTo(files []outdir.Kept) (links []Link) {
	room := maxLinkBytes
	for _, file := range files[:min(len(files), maxLinks)] {
		link := Link{URI: uriOf(file), Name: file.Path, MIME: mimeOf(file), Size: file.Size}
		if room -= len(link.URI) + len(link.Name); room < 0 {
			break
		}
		links = append(links, link)
	}
	return links
}

func uriOf(file outdir.Kept) string {
	var uri strings.Builder
	uri.WriteString(linkScheme + "://" + linkHost + "/" + file.CallID)
	for name := range strings.SplitSeq(file.Path, "/") {
		// Stricter than a path needs, so that the link also survives in Markdown.
		uri.WriteString("/" + strings.ReplaceAll(url.QueryEscape(name), "+", "%20"))
	}
	return uri.String()
}

// mimeOf goes by the name, unless that promises text and the file is none. A
// client would show such bytes, which nothing has neutralized.
func mimeOf(file outdir.Kept) string {
	byName, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(file.Path)), ";")
	textual := strings.HasPrefix(byName, "text/") || strings.HasSuffix(byName, "json") || strings.HasSuffix(byName, "xml")
	switch {
	case byName != "" && file.Text == textual:
		return byName
	case file.Text:
		return textMIME
	}
	return bytesMIME
}
