//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/term"

	"cofferdam/internal/host/config"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/safejson"
)

type callCommand struct {
	Tool      string   `arg:"" help:"run_code, fetch_url, read_file, or a tool that --compat adds."`
	Arguments []string `arg:"" optional:"" name:"key=value" sep:"none" help:"The tool's arguments. Repeat a key to make a list."`

	JSON    bool         `name:"json" help:"Print the whole MCP result as JSON, pictures and metadata included."`
	Save    string       `placeholder:"DIR" help:"Save the files that the code leaves in out/ into this folder. No file there is replaced."`
	Subject string       `xor:"subject-url,subject-token" placeholder:"S" help:"Call as this subject, with its profile."`
	URL     string       `name:"url" xor:"subject-url" help:"Call the running server at this URL, with the token in --token, COFFERDAM_TOKEN or COFFERDAM_TOKEN_FILE."`
	Token   string       `xor:"subject-token" placeholder:"JWT" help:"Use this token rather than mint one. Other users of the machine can see a command line."`
	Flags   config.Flags `embed:""`
}

func (*callCommand) Help() string {
	return `The call passes the same checks as any client's, and is put on record. The exit status is 0 only for the outcome ok.

Examples:

  cofferdam call run_code code='print(6 * 7)'
  cofferdam call run_code language=bash code='date > out/now.txt' --save results
  cofferdam call read_file path=README.md head=5 --root .
  cofferdam call fetch_url url=https://example.com --allow-host example.com`
}

// Validate refuses the server's flags beside --url, where they would do nothing.
func (c *callCommand) Validate(line *kong.Context) error {
	for _, typed := range line.Path {
		if flag := typed.Flag; c.URL != "" && flag != nil && flag.Tag.Has("toml") && flag.Name != "ca-file" {
			return fmt.Errorf("--%s has no effect with --url; give it to the running server", flag.Name)
		}
	}
	return nil
}

func (c *callCommand) Run(ctx context.Context, places config.Places) error {
	arguments, err := parsePairs(c.Arguments)
	if err != nil {
		return err
	}
	// A folder that will not do must show before the code has run.
	var folder *os.Root
	if c.Save != "" {
		if err = os.MkdirAll(c.Save, 0o755); err == nil {
			folder, err = os.OpenRoot(c.Save)
		}
		if err != nil {
			return fmt.Errorf("--save: %w", err)
		}
		defer folder.Close()
	}
	link, disconnect, err := c.connect(places)
	if err != nil {
		return err
	}
	var options []client.ClientOption
	if term.IsTerminal(int(os.Stdin.Fd())) {
		options = append(options, client.WithElicitationHandler(terminalAsker{}))
	}
	server := client.NewClient(link, options...)
	result, err := callTool(ctx, server, c.Tool, arguments)
	if err == nil {
		err = c.print(result)
	}
	if err == nil && folder != nil {
		err = saveLinks(ctx, server, result, folder)
	}
	_ = server.Close() // the call is over either way
	if err := errors.Join(err, disconnect()); err != nil {
		return err
	}
	if result.IsError {
		return exitStatus(1)
	}
	return nil
}

// parsePairs leaves every value a string. The tool knows which are numbers.
func parsePairs(pairs []string) (map[string]any, error) {
	arguments := map[string]any{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("%q is not an argument; write it as key=value, like code='print(1)'", pair)
		}
		switch earlier := arguments[key].(type) {
		case string:
			arguments[key] = []string{earlier, value}
		case []string:
			arguments[key] = append(earlier, value)
		default:
			arguments[key] = value
		}
	}
	return arguments, nil
}

func callTool(ctx context.Context, c *client.Client, tool string, arguments map[string]any) (*mcp.CallToolResult, error) {
	var last any
	c.OnNotification(func(n mcp.JSONRPCNotification) {
		if step, ok := n.Params.AdditionalFields["message"].(string); ok && step != last {
			last = step
			fmt.Fprintln(os.Stderr, "…", neutralize.Printable(step))
		}
	})
	if err := c.Start(ctx); err != nil {
		return nil, err
	}
	hello := mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "cofferdam call", Version: version}}
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{Params: hello}); err != nil {
		return nil, serverError(err)
	}
	params := mcp.CallToolParams{Name: tool, Arguments: arguments, Meta: &mcp.Meta{ProgressToken: "call"}}
	result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: params})
	if err != nil {
		return nil, serverError(err)
	}
	return result, nil
}

func serverError(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("the call was interrupted")
	}
	if client.IsAuthorizationRequiredError(err) {
		return errors.New("the server refused the token; mint one on the server's home with `cofferdam token new`")
	}
	return errors.New(neutralize.Printable(err.Error()))
}

func (c *callCommand) print(result *mcp.CallToolResult) error {
	if c.JSON {
		return safejson.Print(os.Stdout, result)
	}
	for _, item := range result.Content {
		switch item := item.(type) {
		case mcp.TextContent:
			// Whatever answers at --url may not be Cofferdam.
			fmt.Println(neutralize.Clean(item.Text, neutralize.Keep))
		case mcp.ImageContent:
			fmt.Printf("A picture (%s) came with this; --json prints its data.\n", neutralize.Printable(item.MIMEType))
		}
	}
	if c.Save == "" && len(linksIn(result)) > 0 {
		fmt.Fprintln(os.Stderr, "To get the files in out/, call with --save DIR.")
	}
	return nil
}

// A terminalAsker puts the server's questions to the person who typed the command.
type terminalAsker struct{}

func (terminalAsker) Elicit(ctx context.Context, request mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	fmt.Fprintln(os.Stderr, neutralize.Clean(request.Params.Message, neutralize.Keep))
	answer := mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionCancel}
	if yes, answered := askYesOrNo(ctx); answered {
		answer = mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept, Content: map[string]any{"allow": yes}}
	}
	return &mcp.ElicitationResult{ElicitationResponse: answer}, nil
}
