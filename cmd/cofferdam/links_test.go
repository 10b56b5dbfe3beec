//go:build linux && (amd64 || arm64)

package main

import (
	"os/exec"
	"regexp"
	"testing"
)

// linked returns the packages that pkg links and that match the pattern.
func linked(t *testing.T, pkg, pattern string) []string {
	t.Helper()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`(?m)^(`+pattern+`)$`).FindAllString(string(packages), -1)
}

// Hostile documents are parsed in the box, and of character sets the host knows
// only Unicode's. The guest's list shows that the pattern finds such parsers.
func TestTheHostLinksNoDocumentOrImageParser(t *testing.T) {
	const parsers = `image(/.*)?|archive/zip|golang.org/x/(image|net/html|text/encoding/(charmap|japanese|korean|.*chinese|.*index)).*|cofferdam/internal/guest.*|.*(brotli|excelize|readability|markdown|goldmark|pdf).*`
	if found := linked(t, "cofferdam/cmd/cofferdam", parsers); len(found) > 0 {
		t.Errorf("the host links %v", found)
	}
	if found := linked(t, "cofferdam/cmd/cofferdam-guest", parsers); len(found) < 5 {
		t.Errorf("the guest links only %v", found)
	}
}

func TestNothingMadeForTestsIsShipped(t *testing.T) {
	const forTests = `cofferdam/(fixtures|internal/dev)/.*`
	if found := linked(t, "cofferdam/cmd/...", forTests); len(found) > 0 {
		t.Errorf("the binaries link %v", found)
	}
	if len(linked(t, "cofferdam/fixtures/registry", forTests)) == 0 {
		t.Error("the pattern does not find a fixture")
	}
}
