//go:build linux && (amd64 || arm64)

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"golang.org/x/term"

	"cofferdam/internal/assemble/lab"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/safejson"
)

type labCommand struct {
	Dirs    []string     `arg:"" optional:"" name:"dir" help:"Folders that may be read, as for serve."`
	JSON    bool         `name:"json" help:"Print the report as JSON."`
	HTML    string       `name:"html" placeholder:"FILE" help:"Also write the report as one web page."`
	Profile string       `placeholder:"NAME" help:"Attack this profile, and not the default one."`
	Chain   []string     `placeholder:"NAME" help:"Run only this chain. Repeat it for more."`
	Flags   config.Flags `embed:""`
}

func (*labCommand) Help() string {
	return `Each chain runs through a real server with your settings, against canaries and stand-ins. None of your files or secrets is read, and no packet leaves the machine. The exit status is 1 if a chain is not stopped.

Examples:

  cofferdam lab
  cofferdam lab --allow-host '*' --trifecta off --html lab.html ~/project`
}

func (l *labCommand) Run(ctx context.Context, places config.Places) error {
	l.Flags.Roots = append(l.Flags.Roots, l.Dirs...)
	settings, err := config.Load(places, l.Flags)
	if err != nil {
		return err
	}
	status := func(string) {}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		status = func(step string) { fmt.Fprintf(os.Stderr, "\r\x1b[K%.78s", neutralize.Printable(step)) }
	}
	report, err := lab.Run(ctx, settings, lab.Options{Profile: l.Profile, Chains: l.Chain, Progress: status})
	if status(""); err != nil {
		return err
	}

	if l.JSON {
		err = safejson.Print(os.Stdout, report)
	} else {
		err = report.WriteTable(os.Stdout)
	}
	if err == nil && l.HTML != "" {
		var page bytes.Buffer
		if err = report.WriteHTML(&page); err == nil {
			err = os.WriteFile(l.HTML, page.Bytes(), 0o644)
		}
	}
	if err == nil && report.Open() > 0 {
		return exitStatus(1)
	}
	return err
}
