package extract

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/guest/extract/markdown"
	"cofferdam/internal/guest/extract/webpage"
	"cofferdam/internal/wire"
)

// maxNotebook leaves room to hold the file and its parsed copy.
const maxNotebook = 96 << 20

var errNotNotebook = errors.New("this is not a whole notebook of format 4")

// isNotebook knows the keys that Jupyter, Colab and editors write first.
func isNotebook(start []byte) bool {
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(start, " \t\r\n\ufeff"), []byte("{"))
	if !ok {
		return false
	}
	rest = bytes.TrimLeft(rest, " \t\r\n")
	has := func(key string) bool { return bytes.Contains(rest, []byte(key)) }
	return bytes.HasPrefix(rest, []byte(`"cells"`)) || bytes.HasPrefix(rest, []byte(`"nbformat`)) ||
		bytes.HasPrefix(rest, []byte(`"metadata"`)) && (has(`"kernelspec"`) || has(`"language_info"`) || has(`"nbformat"`) || has(`"colab"`))
}

type notebook struct {
	Format   int `json:"nbformat"`
	Metadata struct {
		Kernel   struct{ Language string } `json:"kernelspec"`
		Language struct{ Name string }     `json:"language_info"`
	}
	Cells []struct {
		Type    string `json:"cell_type"`
		Count   *int   `json:"execution_count"`
		Source  multiline
		Outputs []cellOutput
	}
}

type cellOutput struct {
	Name          string
	Text          multiline
	Data          map[string]json.RawMessage
	Ename, Evalue string
	Traceback     []string
}

// multiline is a string, which a notebook may store as a list of its lines.
type multiline string

func (m *multiline) UnmarshalJSON(b []byte) error {
	var lines []string
	if json.Unmarshal(b, &lines) == nil {
		*m = multiline(strings.Join(lines, ""))
		return nil
	}
	return json.Unmarshal(b, (*string)(m))
}

// readNotebook returns a Jupyter notebook's cells, each with its saved outputs.
func readNotebook(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	if src.Size() > maxNotebook {
		return wire.Document{}, fmt.Errorf("%w within %d MiB", errNotNotebook, maxNotebook>>20)
	}
	source, err := src.read(0, src.Size())
	if err != nil {
		return wire.Document{}, err
	}
	var book notebook
	if json.Unmarshal(bytes.TrimPrefix(source, []byte("\ufeff")), &book) != nil || book.Format < 4 {
		return wire.Document{}, errNotNotebook
	}
	language, _, _ := strings.Cut(cmp.Or(book.Metadata.Language.Name, book.Metadata.Kernel.Language), "\n")
	blobs := regexp.MustCompile(`data:([\w.+/-]+);base64,[A-Za-z0-9+/=]{64,}`)
	colours := regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")
	doc, err := convert(ctx, job, "ipynb", func(_ context.Context, d *draft) error {
		for i, cell := range book.Cells {
			about, text := cell.Type, strings.TrimRight(string(cell.Source), "\n")+"\n"
			if cell.Type == "code" {
				if text = fenced(language, text); cell.Count != nil {
					about += fmt.Sprintf(", run as %d", *cell.Count)
				}
			}
			for _, o := range cell.Outputs {
				if text += o.String(); strings.Contains(text, "\x1b") {
					text = colours.ReplaceAllString(text, "")
				}
			}
			if strings.Contains(text, ";base64,") {
				text = blobs.ReplaceAllString(text, "[$1 left out]")
			}
			if err := writeLines(d, fmt.Sprintf("%s--- Cell %d (%s) ---\n%s", "\n"[:min(i, 1)], i+1, about, text)); err != nil {
				return err
			}
		}
		return nil
	})
	way := `encoding "utf-8"`
	if job.Page != nil {
		way = "raw"
	}
	doc.Notes = append(doc.Notes, "These are the notebook's cells and saved outputs. For its JSON, call again with "+way+".")
	return doc, err
}

func fenced(language, code string) string {
	fence := markdown.Backticks(code, 3)
	return fence + language + "\n" + strings.TrimRight(code, "\n") + "\n" + fence + "\n"
}

// String gives the richest form of an output that is text, and names those that are not.
func (o cellOutput) String() string {
	switch {
	case o.Ename != "" || len(o.Traceback) > 0:
		return "Error: " + o.Ename + ": " + o.Evalue + "\n" + fenced("", strings.Join(o.Traceback, "\n"))
	case o.Data == nil:
		var shown strings.Builder
		for line := range strings.Lines(strings.ReplaceAll(string(o.Text), "\r\n", "\n")) {
			shown.WriteString(line[strings.LastIndexByte(strings.TrimRight(line, "\r\n"), '\r')+1:]) // a progress bar's last state
		}
		return "Output (" + cmp.Or(o.Name, "stdout") + "):\n" + fenced("", shown.String())
	}
	form := func(mediaType string) string {
		var text multiline
		if data := o.Data[mediaType]; json.Unmarshal(data, &text) != nil {
			return string(data)
		}
		return string(text)
	}
	text, plain := cmp.Or(form("text/markdown"), form("text/latex")), cmp.Or(form("application/json"), form("text/plain"))
	if html := form("text/html"); text == "" && html != "" {
		text = string(webpage.Convert([]byte(html), webpage.Options{Whole: true}).Markdown)
	}
	if text = strings.TrimSpace(text); text != "" {
		text += "\n"
	} else if plain != "" {
		text = fenced("", plain)
	}
	for _, mediaType := range slices.Sorted(maps.Keys(o.Data)) {
		if !strings.HasPrefix(mediaType, "text/") && mediaType != "application/json" {
			text += "[" + mediaType + " left out]\n"
		}
	}
	return "Output:\n" + text
}
