package main

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

const top = "../../.."

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(top, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheReferenceIsCurrent(t *testing.T) {
	generated, err := generate(t.Context(), top, harness.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	want, got := strings.Split(string(generated), "\n"), strings.Split(read(t, page), "\n")
	if !slices.Equal(got, want) {
		lacks := slices.DeleteFunc(want, func(line string) bool { return slices.Contains(got, line) })
		t.Errorf("%s is out of date; run `make reference`. It lacks:\n%s", page, strings.Join(lacks, "\n"))
	}
}

// The page is made from text meant for a terminal, so a change in that layout
// could drop entries from the page and from the comparison alike.
func TestTheReferenceHasEveryKindOfEntry(t *testing.T) {
	text := read(t, page)
	for _, want := range []string{
		"`--home DIR`", "`--secret NAME=HOST`", "`--log-level LEVEL`", "**`token revoke <JTI>`**", "  - `--outside`", "  - `--follow`",
		"### `[[host]]`", "`disk`: ", "(256MiB)", "`end_session` (boolean)", "### apply_changes", "`edits[].oldText`", "`.netrc`", "`.githooks`",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %s", page, want)
		}
	}
}

func TestAKeyWithNoDescriptionIsRefused(t *testing.T) {
	table := reflect.ValueOf(struct {
		Told   int `toml:"told" help:"A number. Any."`
		Untold int `toml:"untold"`
	}{Told: 3})
	var s section
	if err := s.describe(table.Type().Field(0), table); err != nil || s.Entries[0] != (entry{"told", "A number (3). Any."}) {
		t.Errorf("with a help tag: %v, %v", s.Entries, err)
	}
	if err := s.describe(table.Type().Field(1), table); err == nil || !strings.Contains(err.Error(), "untold") {
		t.Errorf("with none: %v", err)
	}
}
