//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/assemble/app"
	"cofferdam/internal/assemble/clients"
	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/units"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/policy"
)

const clientTokenLife = 90 * 24 * time.Hour

const gvisorOffer = `This host has no KVM, so the VMs are emulated and real work runs about 20 times slower.
For close to native speed, run this again with --driver gvisor. The trade: gVisor is a kernel
in user space and not a VM.`

// clientTokenFile is in the state folder, which no tool can read.
func clientTokenFile(places config.Places) string { return filepath.Join(places.State, "client.token") }

type initCommand struct {
	Client *string `enum:"claude-code,claude-desktop,cursor,vscode,codex,gemini,opencode" placeholder:"NAME" help:"The MCP client to print a config for: ${enum}."`
	Driver *string `enum:"auto,firecracker,qemu,qemu-emulated,gvisor,process" placeholder:"NAME" help:"The driver: ${enum}. It is written into a new config."`
	Preset *string `enum:"project" placeholder:"NAME" help:"Write a config for a kind of work: ${enum} has sessions, background calls, limits that fit this host, and your package managers' indexes."`

	Dirs     []string `arg:"" optional:"" name:"dir" help:"Folders that this client may read, as its machine names them."`
	Write    []string `sep:"none" placeholder:"DIR" help:"A folder that this client may also change. Repeatable."`
	Via      string   `placeholder:"KIND[=NAME]" help:"How a client on a Mac or Windows gets here: docker, podman, lima or wsl. NAME is the image, instance or distribution, if that is not found."`
	Seccomp  string   `placeholder:"FILE" help:"For a container: where the client's machine has a copy of deploy/seccomp.json, for the engine to add to the server's own filter."`
	AppArmor string   `name:"apparmor" placeholder:"PROFILE" help:"For a container: its AppArmor profile. The default is cofferdam-container, from deploy/apparmor, where Docker needs one."`
}

func (initCommand) Help() string {
	return `Makes the keys, a commented config file, the guest image and a 90-day token in a private file. Only the client's config goes to standard output. Running it again renews the token and keeps the rest.

Examples:

  cofferdam init --client claude-code --preset project --write ~/project
  cofferdam init --client claude-code --driver gvisor
  cofferdam init --client codex >> ~/.codex/config.toml
  docker run --rm -v cofferdam:/var/lib/cofferdam IMAGE init --write /Users/me/project
  limactl shell default cofferdam init --via lima /Users/me/project
  wsl --exec cofferdam init --via wsl C:\Users\me\project`
}

func (c *initCommand) Run(ctx context.Context, places config.Places, line *commandLine) error {
	if slices.Contains(slices.Concat(c.Dirs, c.Write), "") {
		return errors.New("a folder is empty, as from an unset variable; name one")
	}
	if c.Preset != nil && len(c.Dirs)+len(c.Write) == 0 {
		return errors.New("the preset needs the project's folder; add --write DIR")
	}
	kind, name, err := c.via(os.DirFS("/"))
	enter := direct
	switch kind {
	case "docker", "podman":
		return c.runInContainer(ctx, places, kind, name)
	case "lima":
		enter, err = limaEntry(name)
	case "wsl":
		if enter, err = wslEntry(ctx, name); err == nil {
			err = errors.Join(inWSL(ctx, c.Dirs), inWSL(ctx, c.Write))
		}
	}
	if err != nil {
		return err
	}
	return c.runOnHost(ctx, places, line, kind, enter)
}

func (c *initCommand) runOnHost(ctx context.Context, places config.Places, line *commandLine, kind string, enter entry) error {
	launch, err := launchFor(places, line)
	if err != nil {
		return err
	}
	named, client, flags := *cmp.Or(c.Driver, new("")), *cmp.Or(c.Client, new("")), config.Flags{Roots: c.Dirs, Write: c.Write}
	settings, err := config.Load(places, flags)
	if err != nil {
		return err
	}
	folders, err := c.folderFlags(settings, kind)
	if err != nil {
		return err
	}
	outputDir := outputFolder(settings, line.Home != "")
	notes, err := c.writeConfig(settings, outputDir)
	if err != nil {
		return err
	}
	if settings, err = config.Load(places, flags); err != nil {
		return err
	}
	launch.Args = slices.Concat(launch.Args, folders, shortenRuns(client, settings))
	if settings.OutputDir == "" {
		settings.OutputDir, launch.Args = outputDir, append(launch.Args, "--output-dir="+outputDir)
	}
	if named != "" && named != settings.Driver {
		fmt.Fprintf(os.Stderr, "The config was there already and is left as it is, so only this client gets --driver %s.\n", named)
		settings.Driver, launch.Args = named, append(launch.Args, "--driver", named)
	}
	if settings.HTTP != "" {
		// The client needs stdio, whatever the file says.
		launch.Args = append(launch.Args, "--http=")
	}
	if launch, err = enter(launch, slices.Concat(settings.Write, settings.Roots)); err != nil {
		return err
	}
	setup, err := clients.Config(client, launch, time.Duration(settings.MaxTimeout))
	if err != nil {
		return err
	}
	// The token comes before the image, so that renewing it needs no network.
	expires, err := renewClientToken(ctx, settings)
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

	fmt.Fprintf(os.Stderr, "Isolation: %s\nToken:     %s, good until %s\nConfig:    %s, where folders and hosts are granted\nOutput:    %s, for the files that code leaves\n\n",
		isolation, clientTokenFile(places), expires.Format(time.DateOnly), places.File(), settings.OutputDir)
	if c.Preset != nil {
		fmt.Fprintf(os.Stderr, "Granted:\n%s\n", grantsOf(settings))
	}
	for _, note := range notes {
		fmt.Fprintf(os.Stderr, "%s\n\n", note)
	}
	if driver.Emulates(isolation) {
		fmt.Fprintf(os.Stderr, "%s\n\n", gvisorOffer)
	}
	return printConfig(setup)
}

// shortenRuns lowers the time limits to what a client will wait for, and returns the flags that do so.
func shortenRuns(client string, settings *config.Config) []string {
	longest := units.Duration(clients.LongestRun(client))
	if longest == 0 || settings.MaxTimeout <= longest {
		return nil
	}
	settings.MaxTimeout = longest
	flags := []string{"--max-timeout=" + longest.String()}
	if settings.Timeout > longest {
		settings.Timeout, flags = longest, append(flags, "--timeout="+longest.String())
	}
	return flags
}

func printConfig(setup clients.Setup) error {
	if setup.Note != "" {
		fmt.Fprintf(os.Stderr, "%s\n\n", setup.Note)
	}
	fmt.Fprintf(os.Stderr, "Add this to %s:\n\n", setup.Where)
	_, err := fmt.Print(setup.Text)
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

// renewClientToken leaves the old token to expire: a copy may be in use.
func renewClientToken(ctx context.Context, settings *config.Config) (expires time.Time, err error) {
	kept, err := app.OpenState(ctx, settings.Places, config.Shared{State: settings.State, CAFile: settings.CAFile})
	if err != nil {
		return expires, err
	}
	defer kept.Close()
	grant := auth.Grant{TTL: clientTokenLife, Scopes: []string{auth.RunCode, auth.FetchURL, auth.ReadFile}}
	if len(settings.Write) > 0 {
		grant.Scopes = policy.Tools()
	}
	grant.Scopes = append(grant.Scopes, settings.AllProfiles()[0].ServerScopes()...)
	token, minted, err := kept.Issuer.Mint(grant)
	if err != nil {
		return expires, err
	}
	return minted.Expires, atomicfile.Write(clientTokenFile(settings.Places), []byte(token+"\n"), 0o600)
}
