package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/host/clients"
	"cofferdam/internal/host/config"
)

const clientTokenLife = 90 * 24 * time.Hour

// clientTokenFile is in the state folder, which no tool can read.
func clientTokenFile(places config.Places) string { return filepath.Join(places.State, "client.token") }

type initCommand struct {
	Client *string `enum:"claude-code,claude-desktop,cursor,vscode,codex" placeholder:"NAME" help:"The MCP client to print a config for: ${enum}."`
}

func (initCommand) Help() string {
	return `Makes the keys, a commented config file, the guest image and a 90-day token in a private file. Only the client's config goes to standard output. Running it again renews the token and keeps the rest.

Examples:

  cofferdam init --client claude-code
  cofferdam init --client codex >> ~/.codex/config.toml`
}

func (c *initCommand) Run(ctx context.Context, places config.Places, line *commandLine) error {
	launch, err := launchFor(places, line)
	if err != nil {
		return err
	}
	if err := writeExampleConfig(places.File()); err != nil {
		return err
	}
	settings, err := config.Load(places, config.Flags{})
	if err != nil {
		return err
	}
	if settings.HTTP != "" {
		// The client needs stdio, whatever the file says.
		launch.Args = append(launch.Args, "--http=")
	}
	snippet, where, err := clients.Config(*cmp.Or(c.Client, new("")), launch)
	if err != nil {
		return err
	}
	// The token comes before the image, so that renewing it needs no network.
	expires, err := renewClientToken(places)
	if err != nil {
		return err
	}
	var isolation string
	err = withProgress(func(progress func(string)) (err error) {
		isolation, err = prepareBoxes(ctx, settings, settings.Image, progress)
		return err
	})
	if err != nil {
		return fmt.Errorf("the token is ready, but the guest image is not: %w\nMend that (`cofferdam doctor` helps), then run this again", err)
	}

	fmt.Fprintf(os.Stderr, "Isolation: %s\nToken:     %s, good until %s\nConfig:    %s, where folders and hosts are granted\n\nAdd this to %s:\n\n",
		isolation, clientTokenFile(places), expires.Format(time.DateOnly), places.File(), where)
	_, err = fmt.Print(snippet)
	return err
}

// launchFor spells everything out, since clients start servers with little of
// the user's environment.
func launchFor(places config.Places, line *commandLine) (clients.Launch, error) {
	command, err := os.Executable()
	if err != nil {
		return clients.Launch{}, err
	}
	// A link on the PATH outlasts an upgrade that moves the binary.
	if found, err := exec.LookPath(os.Args[0]); err == nil && filepath.IsAbs(found) {
		if target, _ := filepath.EvalSymlinks(found); target == command {
			command = found
		}
	}
	env := map[string]string{tokenFileVariable: clientTokenFile(places)}
	if line.Home != "" {
		env["COFFERDAM_HOME"] = places.State
	}
	if line.Cache != "" {
		env["COFFERDAM_CACHE"] = places.Cache
	}
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		if dir := os.Getenv(name); dir != "" {
			env[name] = dir
		}
	}
	return clients.Launch{Command: command, Args: []string{"serve"}, Env: env}, nil
}

// writeExampleConfig leaves a file that is there alone.
func writeExampleConfig(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, []byte(config.Example), 0o600)
}

// renewClientToken leaves the old token to expire: a copy may be in use.
func renewClientToken(places config.Places) (expires time.Time, err error) {
	issuer, err := auth.OpenIssuer(places.State, time.Now)
	if err != nil {
		return expires, err
	}
	token, minted, err := issuer.Mint(auth.Grant{TTL: clientTokenLife})
	if err != nil {
		return expires, err
	}
	return minted.Expires, atomicfile.Write(clientTokenFile(places), []byte(token+"\n"), 0o600)
}
