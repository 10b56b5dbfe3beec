package server

import (
	"testing"

	"cofferdam/tools"
)

func TestOnlyAnErrorThatWouldLoseItsPicturesLosesItsFlag(t *testing.T) {
	failed := outcome(tools.Failed, "Failed with exit code 1.")
	plotted := failed
	plotted.Images = []tools.Image{{MIME: "image/png"}}
	for client, want := range map[string]bool{"": true, "claude-code": true, "gemini-cli-mcp-client": false, "opencode": false} {
		if h := habitsOf(client); h.isError(plotted) != want || !h.isError(failed) {
			t.Errorf("%q: an error with a picture has isError %v, and one without %v", client, h.isError(plotted), h.isError(failed))
		}
	}
}
