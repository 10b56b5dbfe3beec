package extract

import (
	"context"
	"errors"
	"io"
	"os"
)

// maxPiped is the longest PDF that a Spare takes, since it holds all of it in memory.
const maxPiped = 8 << 20

// A Spare is a pdftotext that was started ahead of need, and waits for its one PDF.
// Loading its libraries takes longer than reading a few pages. The zero Spare has none.
type Spare struct {
	text  *pdftotext
	input io.WriteCloser
}

type spareKey struct{}

// Offer lets a Document that is read under the new context use the Spare up.
func (s *Spare) Offer(ctx context.Context) context.Context {
	return context.WithValue(ctx, spareKey{}, s)
}

// Start does nothing if one waits already.
func (s *Spare) Start() (err error) {
	if s.text != nil {
		return nil
	}
	text := newPdftotext(context.Background(), "-", 1, "-layout")
	if s.input, err = text.cmd.StdinPipe(); err == nil {
		err = text.start(context.Background())
	}
	if err == nil {
		s.text = text
	}
	return err
}

// PID is zero if none waits.
func (s *Spare) PID() int {
	if s.text == nil {
		return 0
	}
	return s.text.cmd.Process.Pid
}

// startLaidOut starts on a PDF's text with its layout, with the Spare if that will do.
func startLaidOut(ctx context.Context, path string, firstPage int) (*pdftotext, error) {
	s, _ := ctx.Value(spareKey{}).(*Spare)
	if info, err := os.Stat(path); s != nil && s.text != nil && firstPage == 1 && err == nil && info.Size() <= maxPiped {
		text := s.text
		s.text = nil
		text.release = context.AfterFunc(ctx, func() { _ = text.cmd.Process.Kill() })
		content, err := os.ReadFile(path)
		if err == nil {
			_, err = s.input.Write(content)
		}
		if errors.Join(err, s.input.Close()) == nil {
			return text, nil
		}
		text.stop()
	}
	return startPdftotext(ctx, path, firstPage, "-layout")
}
