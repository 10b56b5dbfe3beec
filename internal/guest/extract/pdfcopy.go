package extract

import (
	"context"
	"embed"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

//go:embed scripts/pdf_*.py
var pdfScripts embed.FS

// runScript runs one of the scripts that use pypdf. Each may write a copy of the
// file from which Poppler reads better text, and that is then the one to read.
func (p *pdf) runScript(ctx context.Context, name string) (printed []byte, err error) {
	if p.job.Budget > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, p.job.Budget/2, errOverTime)
		defer cancel()
	}
	folder, err := os.MkdirTemp("", "pdf")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	if err := os.CopyFS(folder, pdfScripts); err != nil {
		return nil, err
	}
	copied := filepath.Join(folder, "copy.pdf")
	printed, err = output(ctx, nil, "python3", "-E", "-s", "-B", filepath.Join(folder, "scripts", name), p.textPath, copied)
	if err == nil && os.Rename(copied, p.copyPath()) == nil {
		p.textPath = p.copyPath()
	}
	return printed, err
}

func (p *pdf) copyPath() string { return p.path + ".copy" }

// mendLigatures reports whether the pages from this one on are to be read again.
// It acts once, on the first page where a glyph could stand for several letters.
func (p *pdf) mendLigatures(ctx context.Context, page string) bool {
	joins := func(r rune) bool {
		return r >= '\u0590' && (unicode.In(r, unicode.Arabic, unicode.Syriac) || unicode.Is(unicode.Hebrew, r) && unicode.IsMark(r))
	}
	if p.mended || !strings.ContainsFunc(page, joins) {
		return false
	}
	p.mended = true
	if _, err := p.runScript(ctx, "pdf_ligatures.py"); err != nil {
		p.notes = append(p.notes, sentence("letters that are drawn as one, such as lam and alef, may be swapped, because "+err.Error()))
		return false
	}
	return p.textPath == p.copyPath()
}
