//go:build linux && (amd64 || arm64)

package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// withProgress shows the steps of slow work on standard error: on a terminal in
// one line that is cleared at the end, elsewhere in a line each.
func withProgress(work func(progress func(step string)) error) error {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		start := time.Now()
		return work(func(step string) {
			fmt.Fprintf(os.Stderr, "[%3.0fs] %s\n", time.Since(start).Seconds(), step)
		})
	}
	const dots = 14
	spinner := progressbar.NewOptions(-1,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSpinnerType(dots), progressbar.OptionSetElapsedTime(true),
		progressbar.OptionUseANSICodes(true), progressbar.OptionClearOnFinish())
	defer spinner.Finish() //nolint:errcheck // Only the display is at stake.
	return work(func(step string) {
		// A line that wraps cannot be redrawn.
		const decoration = 16
		if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > decoration {
			step = fmt.Sprintf("%-*.*s", width-decoration, width-decoration, step)
		}
		spinner.Describe(step)
	})
}
