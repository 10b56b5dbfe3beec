// Command reference writes docs/reference.md from the code: commands and tools from
// what the binary says of itself, config keys from their tags, and built-in lists
// from their constants. It trusts the checkout, and runs from the top of it.
package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"
)

const page = "docs/reference.md"

//go:embed page.tmpl
var layout string

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: reference PATH_OF_COFFERDAM; `make reference` builds it first")
		os.Exit(2)
	}
	text, err := generate(context.Background(), ".", os.Args[1])
	if err == nil {
		err = os.WriteFile(page, text, 0o644) //nolint:gosec // a page of the manual
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

// generate returns the page for the checkout at top, and the binary built from it.
func generate(ctx context.Context, top, binary string) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "reference")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	p := program{binary, scratch}
	filled, err := template.New(page).Funcs(template.FuncMap{
		"commands": func() (commandLine, error) { return readCommands(ctx, p) },
		"sections": func() ([]section, error) { return readSections(scratch) },
		"tools":    func(compat bool) ([]tool, error) { return readTools(ctx, p, compat) },
		"list":     func(dir, name string) ([]string, error) { return readList(filepath.Join(top, dir), name) },
		"names":    func(names []string) string { return "`" + strings.Join(names, "` `") + "`" },
		"prose":    prose,
	}).Parse(layout)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = filled.Execute(&text, nil)
	return text.Bytes(), err
}

// An entry is a flag, a key or an argument, with what the code says of it.
type entry struct{ Name, Help string }

// prose puts the words of a help text that Markdown would misread in code spans.
func prose(help string) string {
	return regexp.MustCompile(`[^\s,(]*(\*|\$|://|\[\[|--\w)[^\s,)]*`).ReplaceAllStringFunc(help, func(word string) string {
		code := strings.TrimRight(word, ".:")
		return "`" + code + "`" + word[len(code):]
	})
}

// A program is cofferdam, on an empty home and cache in a scratch folder.
type program struct{ binary, scratch string }

func (p program) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.binary, args...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.scratch,
		"COFFERDAM_HOME=" + filepath.Join(p.scratch, "home"), "COFFERDAM_CACHE=" + filepath.Join(p.scratch, "cache"),
	}
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		return "", fmt.Errorf("%v: %w: %s", cmd.Args, err, exit.Stderr)
	}
	return string(out), err
}
