//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"cofferdam/auth"
	"cofferdam/internal/assemble/app"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/pins"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/wire"
)

type serverCommand struct {
	List  serverListCommand  `cmd:"" help:"List the hosted servers in the config, and whether each is trusted."`
	Trust serverTrustCommand `cmd:"" help:"Show a hosted server's tools, or what has changed in them, and pin that."`
}

type serverListCommand struct {
	Flags config.Flags `embed:""`
}

func (c *serverListCommand) Run(places config.Places) error {
	settings, err := config.Load(places, c.Flags)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(settings.AllProfiles(), func(p policy.Profile) bool { return len(p.Servers) > 0 }) {
		fmt.Printf("There are no hosted servers. Add a [servers.NAME] section to %s.\n", places.File())
		return nil
	}
	store, table := pins.Open(places.State), tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tPROFILE\tRUNS\tTOOLS\tSTATE")
	for _, profile := range settings.AllProfiles() {
		for _, name := range slices.Sorted(maps.Keys(profile.Servers)) {
			section := profile.Servers[name]
			tools, state := standing(store.Get(pins.Key{Profile: profile.Name, Server: name}))
			if scope := auth.ServerScope(name); profile.Tools != nil && !slices.Contains(profile.Tools, scope) {
				tools, state = 0, "off: tools does not list "+scope
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", name, profile.Name, cmp.Or(section.NPM, section.Pip, section.Command[0]), tools, neutralize.Printable(state))
		}
	}
	return table.Flush()
}

func standing(pin *pins.Pin, err error) (offered int, state string) {
	switch {
	case errors.Is(err, pins.ErrUntrusted):
		return 0, "not trusted"
	case err != nil:
		return 0, err.Error()
	case len(pin.Withheld) > 0:
		state = "changed; withheld: " + strings.Join(pin.Withheld, ", ")
	case pin.Grown:
		state = "changed; it has new tools"
	default:
		state = "trusted " + pin.Trusted.Local().Format(time.DateTime)
	}
	return len(pin.Offered()), state
}

type serverTrustCommand struct {
	Name  string       `arg:"" help:"The NAME of its [servers.NAME] section."`
	Yes   bool         `help:"Pin what is shown, without asking."`
	Flags config.Flags `embed:""`
}

func (*serverTrustCommand) Help() string {
	return `The server is started in a box, and none of its tools is called. Give the flags that you serve with, if its section relies on them. If several profiles have a server of that name, each is shown in turn.

Examples:

  cofferdam server trust notes`
}

func (c *serverTrustCommand) Run(ctx context.Context, places config.Places) error {
	c.Flags.LogLevel = cmp.Or(c.Flags.LogLevel, "warn")
	settings, err := config.Load(places, c.Flags)
	if err != nil {
		return err
	}
	profiles := slices.DeleteFunc(settings.AllProfiles(), func(p policy.Profile) bool {
		_, has := p.Servers[c.Name]
		return !has
	})
	if len(profiles) == 0 {
		return fmt.Errorf("%s has no server %q; `cofferdam server list` shows those that there are", places.File(), c.Name)
	}
	options := app.Options{Version: version, Log: telemetry.NewLogger(os.Stderr, settings.Level())}
	for _, profile := range profiles {
		key := pins.Key{Profile: profile.Name, Server: c.Name}
		fmt.Printf("Starting the server %s of the profile %s in a box.\n", key.Server, key.Profile)
		listed, err := app.ListServer(ctx, settings, options, key)
		if err == nil {
			err = c.review(ctx, pins.Open(places.State), key, profile.Servers[c.Name], listed)
		}
		if err != nil {
			return err
		}
	}
	fmt.Printf("A token needs the scope %s. `cofferdam init` adds that to your client's, and a running client must reconnect.\n", auth.ServerScope(c.Name))
	return nil
}

// review shows what is new in a server's tools, and pins them after a yes.
func (c *serverTrustCommand) review(ctx context.Context, store *pins.Store, key pins.Key, section policy.Server, listed []wire.Tool) error {
	was, err := store.Get(key)
	if err != nil { // a pin that cannot be read is as none
		was = new(pins.Pin)
	}
	changes := pins.Compare(was.Tools, listed)
	for _, change := range changes {
		fmt.Println("\n" + strings.TrimSuffix(change.Show(key.Server, section.Allows(change.Name)), "\n"))
	}
	for _, name := range section.Allow {
		if name != "*" && !slices.ContainsFunc(listed, func(t wire.Tool) bool { return t.Name == name }) {
			fmt.Printf("\nIts section allows %q, which is none of its tools. Write a tool's name without %s_.\n", name, key.Server)
		}
	}
	switch {
	case len(changes) > 0 || err != nil:
	case len(was.Withheld) > 0 || was.Grown:
		fmt.Println("\nIts tools are as they were trusted, but during a call it has listed others. The audit log has that alert.")
	default:
		fmt.Println("Its tools are as they were trusted.")
		return nil
	}
	if !c.Yes {
		if !term.IsTerminal(int(os.Stdin.Fd())) {
			return errors.New("nothing was pinned, since there is no terminal to ask on; read the above, and add --yes")
		}
		fmt.Println("\nA model will read all of that text, and may follow it. Trust it?")
		if yes, _ := askYesOrNo(ctx); !yes {
			return errors.New("nothing was pinned")
		}
	}
	if err := store.Trust(key, listed, time.Now()); err != nil {
		return err
	}
	fmt.Printf("\nPinned its tools, %d in all.\n", len(listed))
	return nil
}
