package telemetry

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"cofferdam/internal/host/neutralize"
)

// NewLogger writes coloured lines to a terminal and JSON to anything else.
// Whatever is logged, it cannot start a line of its own or drive the terminal.
func NewLogger(w io.Writer, level slog.Leveler) *slog.Logger {
	f, isFile := w.(*os.File)
	return slog.New(newHandler(w, level, isFile && term.IsTerminal(int(f.Fd()))))
}

func newHandler(w io.Writer, level slog.Leveler, terminal bool) slog.Handler {
	if !terminal {
		return slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: printable})
	}
	return tint.NewTextHandler(w, &tint.Options{
		Level:       level,
		ReplaceAttr: printable,
		TimeFormat:  time.TimeOnly,
		NoColor:     os.Getenv("NO_COLOR") != "",
	})
}

// printable is needed because tint lets escape sequences through, and JSON their
// eight-bit forms and bidi overrides.
func printable(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Value.Kind() {
	case slog.KindString, slog.KindAny:
		text := fmt.Sprint(attr.Value.Any())
		if shown := neutralize.Printable(text); shown != text {
			attr.Value = slog.StringValue(shown)
		}
	case slog.KindDuration:
		// JSON would give nanoseconds, with no unit.
		attr.Value = slog.StringValue(attr.Value.Duration().String())
	default:
	}
	return attr
}
