//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"cofferdam/auth"
	"cofferdam/internal/assemble/app"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/telemetry"
	"cofferdam/server"
)

// The variables that give a stdio server, or a call to a running one, its token.
const (
	tokenVariable     = "COFFERDAM_TOKEN"
	tokenFileVariable = "COFFERDAM_TOKEN_FILE"
)

type serveCommand struct {
	Flags config.Flags `embed:""`
	Dirs  []string     `arg:"" optional:"" name:"dir" help:"Folders that may be read."`
}

func (*serveCommand) Help() string {
	return `Over stdio, the token is in COFFERDAM_TOKEN or in the file that COFFERDAM_TOKEN_FILE names.
Nothing is readable or reachable until it is granted. SIGHUP reloads the policy.

Examples:

  COFFERDAM_TOKEN=$(cofferdam token new) cofferdam serve ~/project
  cofferdam serve --http 127.0.0.1:8080 --allow-host '*' ~/project`
}

func (s *serveCommand) Run(ctx context.Context, places config.Places) error {
	// Left alone, SIGHUP would end a server that is starting, and SIGPIPE one whose
	// client has gone, before it had put its calls on record.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	s.Flags.Roots = append(s.Flags.Roots, s.Dirs...)
	settings, err := config.Load(places, s.Flags)
	if err != nil {
		return err
	}
	log := telemetry.NewLogger(os.Stderr, settings.Level())
	filterSelf(settings, log)
	explainContainer(ctx, settings, log)
	options := app.Options{Version: version, Log: log, TokenFile: os.Getenv(tokenFileVariable)}
	serve, err := openTransport(settings, &options)
	if err != nil {
		return err
	}
	running, err := app.Start(settings, options)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	var reloads sync.WaitGroup
	reloads.Go(func() {
		for {
			select {
			case <-hangups:
				running.Reload(func() (*config.Config, error) { return config.Load(places, s.Flags) })
			case <-ctx.Done():
				return
			}
		}
	})
	err = serve(ctx, running.Server)
	stop()
	reloads.Wait()
	return errors.Join(err, running.Close())
}

// openTransport finds what is wrong with the port or the token before any VM starts.
func openTransport(settings *config.Config, options *app.Options) (func(context.Context, *server.Server) error, error) {
	if settings.HTTP != "" {
		port, err := listen.Open(settings.Listening())
		if err == nil {
			options.Listening = port.Addr()
		}
		return func(ctx context.Context, s *server.Server) error { return s.Serve(ctx, port) }, err
	}
	token, err := auth.NewTokenSource(os.Getenv(tokenVariable), os.Getenv(tokenFileVariable))
	return func(ctx context.Context, s *server.Server) error {
		options.Log.Info("serving MCP over stdio")
		if term.IsTerminal(int(os.Stdin.Fd())) {
			fmt.Fprintln(os.Stderr, "This waits for an MCP client. To try a tool yourself, use `cofferdam call`.")
		}
		return s.ServeStdio(ctx, os.Stdin, os.Stdout, token)
	}, err
}
