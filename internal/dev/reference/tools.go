package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type tool struct {
	Name        string
	InputSchema schema
}

type schema struct {
	Properties        json.RawMessage
	Required          []string
	Type, Description string
	Enum              []string
	Default           any
	Items             *schema
}

const listTools = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"reference","version":"1"}}}
{"jsonrpc":"2.0","id":2,"method":"tools/list"}
`

// readTools returns the server's own tools, or those that --compat adds.
func readTools(ctx context.Context, p program, compat bool) ([]tool, error) {
	own, err := offered(ctx, p)
	if err != nil || !compat {
		return own, err
	}
	all, err := offered(ctx, p, "--compat=fetch,filesystem")
	return slices.DeleteFunc(all, func(t tool) bool {
		return slices.ContainsFunc(own, func(o tool) bool { return o.Name == t.Name })
	}), err
}

// offered lists the tools of a server that has every grant on which a tool or an
// argument depends. Its image does not exist, so it starts no box.
func offered(ctx context.Context, p program, flags ...string) ([]tool, error) {
	folder := filepath.Join(p.scratch, "project")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	token, err := output(p.command(ctx, "token", "new", "--scope=run_code,fetch_url,read_file,write_file"))
	if err != nil {
		return nil, err
	}
	grants := []string{"serve", "--driver=process", "--image=none", "--pool=0", "--sessions=1", "--max-job=1h", "--allow-host=example.com", "--write=" + folder}
	server := p.command(ctx, append(grants, flags...)...)
	server.Env, server.Stdin = append(server.Env, "COFFERDAM_TOKEN="+strings.TrimSpace(token)), strings.NewReader(listTools)
	replies, err := output(server)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(replies) {
		var reply struct{ Result struct{ Tools []tool } }
		if err := json.Unmarshal([]byte(line), &reply); err != nil || len(reply.Result.Tools) > 0 {
			return reply.Result.Tools, err
		}
	}
	return nil, fmt.Errorf("the server listed no tools: %s", replies)
}

// An argument is one property of a schema, or one field of a list of objects.
type argument struct {
	entry
	Kind     string
	Required bool
}

// Arguments keeps the schema's order, which a map would lose.
func (s schema) Arguments() ([]argument, error) {
	var arguments []argument
	properties := json.NewDecoder(bytes.NewReader(s.Properties))
	_, _ = properties.Token() // the opening brace, if there are any
	for properties.More() {
		key, err := properties.Token()
		if err != nil {
			return nil, err
		}
		var property schema
		if err := properties.Decode(&property); err != nil {
			return nil, err
		}
		name := fmt.Sprint(key)
		a := argument{entry{name, property.Description}, property.Type, slices.Contains(s.Required, name)}
		if len(property.Enum) > 0 {
			a.Help += " One of " + strings.Join(property.Enum, ", ") + "."
		}
		if property.Default != nil {
			a.Help += fmt.Sprintf(" The default is %v.", property.Default)
		}
		arguments = append(arguments, a)
		if property.Items != nil {
			fields, err := property.Items.Arguments()
			if err != nil {
				return nil, err
			}
			for _, field := range fields {
				field.Name = name + "[]." + field.Name
				arguments = append(arguments, field)
			}
		}
	}
	return arguments, nil
}
