//go:build linux && (amd64 || arm64)

// Command cofferdam is an MCP server whose tools run in disposable microVMs,
// and the commands that look after it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"cofferdam/internal/host/config"
)

// A command's Run method may take a context.Context, which ends at the first
// SIGINT or SIGTERM, and the config.Places.
type commandLine struct {
	Home  string `env:"COFFERDAM_HOME" placeholder:"DIR" help:"Folder for the config, keys and audit log. The default is the XDG config and state folders."`
	Cache string `env:"COFFERDAM_CACHE" placeholder:"DIR" help:"Folder for guest images and snapshots. The default is the XDG cache folder."`

	Version kong.VersionFlag `help:"Print the version."`

	Init     initCommand     `cmd:"" help:"Set everything up, and print the config for an MCP client."`
	Serve    serveCommand    `cmd:"" help:"Serve MCP over stdio or HTTP."`
	Call     callCommand     `cmd:"" help:"Call one tool from the terminal."`
	Token    tokenCommand    `cmd:"" help:"Mint, list and revoke tokens."`
	Audit    auditCommand    `cmd:"" help:"Read and verify the audit log."`
	Server   serverCommand   `cmd:"" help:"List the hosted servers, and trust their tools."`
	Session  sessionCommand  `cmd:"" help:"List and end the sessions of running servers."`
	Approve  approveCommand  `cmd:"" help:"Show and answer the questions that wait for a person."`
	Review   reviewCommand   `cmd:"" help:"Open a page with the waiting questions and the recent calls."`
	Undo     undoCommand     `cmd:"" help:"Put back the files that a call changed."`
	Trifecta trifectaCommand `cmd:"" help:"Manage the record of who has read private data."`
	Lab      labCommand      `cmd:"" help:"Run attack chains against this configuration, and report which survive."`
	Doctor   doctorCommand   `cmd:"" help:"Check that this host can serve, and say how to mend it."`
	Image    imageCommand    `cmd:"" help:"Build, list, export, import and prune guest images."`

	Completion completionCommand `cmd:"" help:"Print the completion script for a shell."`
	Complete   completeCommand   `cmd:"" hidden:""`
}

// An exitStatus ends the program with that status, when the command has already
// said what there is to say.
type exitStatus int //nolint:errname // a status, with no message of its own

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

const exitUsage = 2

// These are set by the linker. guestDigest is the SHA-256 of the cofferdam-guest
// that was built with this program.
var version, guestDigest = "dev", ""

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	unsetEmptyVariables()
	var line commandLine
	parser := kong.Must(&line,
		kong.Name("cofferdam"),
		kong.Description("An MCP server that runs code, fetches pages and reads files in disposable microVMs."),
		kong.Vars{"version": "cofferdam " + version},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
	)
	command, err := parser.Parse(flagsFirst(parser.Model.Node, args))
	if err != nil {
		fmt.Fprintf(os.Stderr, "cofferdam: %v\nAdd --help to see what is accepted.\n", err)
		return exitUsage
	}

	var status exitStatus
	if err := execute(command, &line); errors.As(err, &status) {
		return int(status)
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "cofferdam: %v\n", err)
		return 1
	}
	return 0
}

// unsetEmptyVariables lets NAME= mean what it does to a shell user, and in a
// client's config: no value, rather than an empty one that beats the file.
func unsetEmptyVariables() {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value == "" && strings.HasPrefix(name, "COFFERDAM_") {
			_ = os.Unsetenv(name) // cannot fail for a name that is set
		}
	}
}

func execute(command *kong.Context, line *commandLine) error {
	places, err := config.Locate(line.Home, line.Cache)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	// A later signal gets the default treatment, for someone who will not wait. One
	// that comes at once is an echo: timeout and make send it to the group as well.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run(places)
}
