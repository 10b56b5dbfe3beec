package image

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func testJail(t *testing.T, progress Progress) *jail {
	work := t.TempDir()
	must(t, os.Mkdir(filepath.Join(work, "out"), 0o700))
	j, err := newJail(t.Context(), work, progress)
	must(t, err)
	return j
}

func TestJailPretendsToBeRootAndIsNot(t *testing.T) {
	t.Setenv("API_KEY", "secret")
	j := testJail(t, nil)
	canary := filepath.Join(t.TempDir(), "canary")
	must(t, os.WriteFile(canary, nil, 0o644))

	must(t, j.onHost(t.Context(), "looking around", "sh", "-ec", `
		cd /tmp/tree
		touch owned && chown 42:42 owned
		{ id -u; echo "key=$API_KEY"; grep CapEff /proc/self/status; test -e "$0" || echo hidden; test -w /usr || echo read-only; } >seen`, canary))
	if got, want := contents(t, j.tree)["seen"], "0\nkey=\nCapEff:\t0000000000000000\nhidden\nread-only\n"; got != want {
		t.Errorf("the step saw %q, want %q", got, want)
	}
}

func TestCancellingEndsAStep(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	j := testJail(t, func(step string) {
		if strings.Contains(step, "%") {
			cancel()
		}
	})
	// The step returns only when all who hold its output are gone.
	if err := j.onHost(ctx, "stuck", "sh", "-c", "sleep 3600 & echo pmstatus:x:50:y; wait"); err == nil {
		t.Error("the step succeeded")
	}
}

func TestTranscript(t *testing.T) {
	var told []string
	output := &transcript{step: "adding", progress: func(step string) { told = append(told, step) }}
	io.WriteString(output, strings.Repeat("early\n", 100)+strings.Repeat("long", 1000)+"\ndlstatus:1:0.0:Retrieving\ndlstatus:2:3.1:Retr")
	io.WriteString(output, "ieving\npmstatus:libc6:amd64:57.2:Unpacking\n\x1b[31mE: Failed to fetch http://me:password@apt.example/x")

	if want := []string{"adding: 0% downloaded", "adding: 50% installed"}; !slices.Equal(told, want) {
		t.Errorf("progress was %q", told)
	}
	err := output.explain(errors.New("exit status 100"))
	wantError(t, err, "Failed to fetch http://***@apt.example/x")
	wantError(t, err, mirrorVariable)
	if text := err.Error(); len(text) > 1000 || strings.Contains(text, "\x1b") {
		t.Errorf("the error is %q", text)
	}
}
