//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/safejson"
)

type tokenCommand struct {
	State stateOpener `embed:""`

	New    tokenNew    `cmd:"" help:"Print a new token."`
	List   tokenList   `cmd:"" help:"List the tokens minted here, with the JTI of each."`
	Revoke tokenRevoke `cmd:"" help:"Refuse a token from now on, and end its calls."`
	Rotate tokenRotate `cmd:"" help:"Replace the key that signs tokens."`
}

type tokenNew struct {
	Subject string         `default:"local" placeholder:"NAME" help:"Who holds the token. Profiles, quotas and the audit log go by it. The default is ${default}."`
	Scope   []string       `sep:"none" placeholder:"SCOPE" help:"run_code, fetch_url, read_file, write_file or metrics. Repeatable. The default is the first three."`
	TTL     units.Duration `default:"24h" placeholder:"D" help:"How long it is good for, such as 10m or 90d. The default is ${default}."`
	Group   []string       `sep:"none" placeholder:"NAME" help:"A group by which a profile may be chosen. Repeatable."`
	Host    []string       `sep:"none" aliases:"allow-host" placeholder:"PATTERN" help:"Of the profile's hosts, allow only these. Repeatable."`
	Root    []string       `sep:"none" placeholder:"DIR" help:"Of the profile's roots, allow only these folders. Repeatable."`
}

func (tokenNew) Help() string {
	return `The token is good for every server on this home. It can be narrower than its subject's profile, never wider.

Examples:

    cofferdam token new --subject alice
    cofferdam token new --subject prometheus --scope metrics --ttl 90d
    cofferdam token new --host docs.python.org --root ~/project --ttl 10m`
}

// grant refuses an empty value, such as an unset shell variable gives, since
// the default in its place would allow more than was meant.
func (c *tokenNew) grant() (auth.Grant, error) {
	g := auth.Grant{Subject: c.Subject, Groups: c.Group, TTL: time.Duration(c.TTL), Hosts: c.Host}
	if slices.Contains(slices.Concat([]string{c.Subject}, c.Scope, c.Root), "") {
		return g, errors.New("--subject, --scope or --root is empty; give it a value or leave it out")
	}
	for _, list := range c.Scope {
		g.Scopes = append(g.Scopes, strings.Split(list, ",")...)
	}
	for _, root := range c.Root {
		g.Roots = append(g.Roots, kong.ExpandPath(root))
	}
	for _, host := range c.Host {
		if _, err := hosts.ParsePattern(host); err != nil {
			return g, fmt.Errorf("--host: %w", err)
		}
	}
	return g, nil
}

func (c *tokenNew) Run(ctx context.Context, parent *tokenCommand, places config.Places) error {
	grant, err := c.grant()
	if err != nil {
		return err
	}
	kept, err := parent.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer kept.Close()
	token, _, err := kept.Issuer.Mint(grant)
	if err != nil {
		return err
	}
	_, err = fmt.Println(token)
	return err
}

type tokenList struct {
	JSON bool `help:"Print one JSON object a line."`
}

func (c *tokenList) Run(ctx context.Context, parent *tokenCommand, places config.Places) error {
	kept, err := parent.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer kept.Close()
	tokens, unread := kept.Issuer.List()
	if c.JSON {
		for _, m := range tokens {
			if err := safejson.Print(os.Stdout, m); err != nil {
				return err
			}
		}
		return unread
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "JTI\tSUBJECT\tSTATE\tEXPIRES\tALLOWS")
	for _, m := range tokens {
		allows := strings.Join(m.Scopes, ",")
		if m.Hosts != nil {
			allows += fmt.Sprintf(" hosts=%q", m.Hosts)
		}
		if m.Roots != nil {
			allows += fmt.Sprintf(" roots=%q", m.Roots)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", m.ID, neutralize.Printable(m.Subject), m.State, m.Expires.Format(time.RFC3339), neutralize.Printable(allows))
	}
	return errors.Join(table.Flush(), unread)
}

type tokenRevoke struct {
	JTI     string `arg:"" name:"JTI" help:"The token's ID: JTI in 'token list', token_id in the audit log."`
	Outside bool   `help:"The token is from the OIDC issuer, so 'token list' does not know it."`
}

func (c *tokenRevoke) Run(ctx context.Context, parent *tokenCommand, places config.Places) error {
	// Whoever pastes a whole token here should not find it in an error or a file.
	if strings.HasPrefix(c.JTI, "eyJ") && strings.Count(c.JTI, ".") == 2 || c.JTI == "" {
		return errors.New("that is not a token's ID; `cofferdam token list` shows each JTI")
	}
	kept, err := parent.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer kept.Close()
	if c.Outside {
		err = kept.Issuer.Block(c.JTI)
	} else {
		err = kept.Issuer.Revoke(c.JTI)
	}
	if errors.Is(err, auth.ErrNotMinted) {
		return fmt.Errorf("%w; `cofferdam token list` shows each JTI, and --outside revokes a token of the OIDC issuer", err)
	}
	if err == nil {
		fmt.Printf("Revoked %s.\n", neutralize.Printable(c.JTI))
	}
	return err
}

type tokenRotate struct {
	Grace units.Duration `default:"24h" placeholder:"D" help:"How long older tokens go on working. Use 0 if the key may have leaked. The default is ${default}."`
}

func (c *tokenRotate) Run(ctx context.Context, parent *tokenCommand, places config.Places) error {
	kept, err := parent.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer kept.Close()
	if err := kept.Issuer.Rotate(time.Duration(c.Grace)); err != nil {
		return err
	}
	older := "no longer work"
	if c.Grace > 0 {
		older = "stop working within " + c.Grace.String()
	}
	fmt.Printf("New tokens are signed with a new key. Older ones %s; replace them with `cofferdam token new` or `cofferdam init`.\n", older)
	return nil
}
