package main

import (
	"os/exec"
	"regexp"
	"testing"
)

// Hostile documents are parsed in the box. The guest's list shows that the
// pattern finds such parsers.
func TestTheHostLinksNoDocumentOrImageParser(t *testing.T) {
	parsers := regexp.MustCompile(`(?m)^(image(/.*)?|archive/zip|golang.org/x/(image|net/html|text/encoding).*|cofferdam/internal/guest.*|.*(brotli|excelize|readability|markdown|goldmark|pdf).*)$`)
	linked := func(pkg string) []string {
		packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		if err != nil {
			t.Fatal(err)
		}
		return parsers.FindAllString(string(packages), -1)
	}
	if found := linked("cofferdam/cmd/cofferdam"); len(found) > 0 {
		t.Errorf("the host links %v", found)
	}
	if found := linked("cofferdam/cmd/cofferdam-guest"); len(found) < 5 {
		t.Errorf("the guest links only %v", found)
	}
}
