package pins

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/scan"
	"cofferdam/internal/wire"
)

// Show words a change for a person, in full and fit for a terminal. Allowed says that
// the server's section lets the tool run unasked.
func (c Change) Show(server string, allowed bool) string {
	head := neutralize.Printable(server+"_"+c.Name) + " (" + c.Verb() + ")"
	if c.Now == nil {
		return head + "\n"
	}
	switch tool, err := Offer(server, *c.Now); {
	case err != nil:
		return head + ": will not be offered, since " + err.Error() + "\n"
	case tool.ReadOnly:
		head += ": RUNS UNASKED, since the server calls it read-only"
	case allowed:
		head += ": RUNS UNASKED, by allow"
	default:
		head += ": asks a person each time"
	}
	text := describe(server, *c.Now)
	if warning := scan.Warning(scan.Text(c.Now.Title + "\n" + c.Now.Description + "\n" + string(c.Now.Schema))); warning != "" {
		head += "\n  " + warning
	}
	if c.Was != nil {
		text = string(diff.Diff("trusted", []byte(describe(server, *c.Was)), "now", []byte(text)))
		_, text, _ = strings.Cut(text, "\n")
	}
	// The bar keeps a server's text from passing for the lines around it.
	var shown strings.Builder
	shown.WriteString(head + "\n")
	for line := range strings.Lines(text) {
		shown.WriteString("  | " + line)
	}
	return shown.String()
}

func describe(server string, listed wire.Tool) string {
	tool, _ := Offer(server, listed)
	var schema bytes.Buffer
	_ = json.Indent(&schema, tool.Schema, "", "  ") // it is empty, or JSON
	return fmt.Sprintf("title: %s\nhints: read-only %t, destructive %t, idempotent %t, open world %t\ndescription: %s\narguments: %s\n",
		tool.Title, tool.ReadOnly, tool.Destructive, tool.Idempotent, tool.OpenWorld, tool.Description, &schema)
}
