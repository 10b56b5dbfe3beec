package extract

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/wire"
)

// maxPDFPage is more text than any real page holds.
const maxPDFPage = 4 << 20

// pdftotext is a running Poppler process, which is read a page at a time.
type pdftotext struct {
	cmd    *exec.Cmd
	pages  *bufio.Scanner
	next   int
	stderr lastBytes
	// release, if set, unties it from the context that it was given after its start.
	release func() bool
}

func startPdftotext(ctx context.Context, path string, firstPage int, options ...string) (*pdftotext, error) {
	p := newPdftotext(ctx, path, firstPage, options...)
	if err := p.start(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func newPdftotext(ctx context.Context, path string, firstPage int, options ...string) *pdftotext {
	args := slices.Concat(options, []string{"-enc", "UTF-8", "-f", strconv.Itoa(firstPage), path, "-"})
	p := &pdftotext{cmd: exec.CommandContext(ctx, programs+"pdftotext", args...), next: firstPage}
	p.cmd.Stderr = &p.stderr
	return p
}

func (p *pdftotext) start(ctx context.Context) error {
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if ctx.Err() != nil {
		p.stop()
		return context.Cause(ctx)
	} else if err != nil {
		return notStarted("pdftotext", err)
	}
	p.pages = bufio.NewScanner(stdout)
	p.pages.Buffer(nil, maxPDFPage)
	pageEnd := []byte("\f")
	if slices.Contains(p.cmd.Args, "-bbox") {
		pageEnd = []byte("</page>")
	}
	p.pages.Split(func(data []byte, _ bool) (int, []byte, error) {
		if i := bytes.Index(data, pageEnd); i >= 0 {
			return i + len(pageEnd), data[:i], nil
		}
		return 0, nil, nil
	})
	return nil
}

// page returns a page that is later than any before, or io.EOF.
func (p *pdftotext) page(ctx context.Context, number int) (string, error) {
	for ; p.next <= number; p.next++ {
		if !p.pages.Scan() {
			return "", p.end(ctx)
		}
	}
	return strings.ToValidUTF8(p.pages.Text(), "\ufffd"), nil
}

// end explains why there are no more pages.
func (p *pdftotext) end(ctx context.Context) error {
	if p.pages.Err() != nil {
		return limitError{wire.LimitOutput, fmt.Errorf("one page of the PDF unpacks to over %d MiB of text", maxPDFPage>>20)}
	}
	err := p.cmd.Wait()
	switch said := strings.TrimSpace(string(p.stderr)); {
	case err == nil:
		return io.EOF
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case strings.Contains(said, "Incorrect password"):
		return errors.New("the PDF is encrypted with a password; save a copy without one")
	case strings.Contains(err.Error(), "killed") || strings.Contains(said, "Out of memory"):
		return limitError{wire.LimitMemory, errors.New("the PDF unpacks to more than fits in the box's memory")}
	default:
		return fmt.Errorf("the PDF is damaged or cut short (%w: %s)", err, said[strings.LastIndexByte(said, '\n')+1:])
	}
}

func (p *pdftotext) stop() {
	if p.release != nil {
		p.release()
	}
	if p.cmd.Process != nil && p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Kill() // it may have ended by itself
		_ = p.cmd.Wait()         // only to reap it
	}
}
