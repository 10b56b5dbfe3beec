//go:build linux && (amd64 || arm64)

package main

import (
	"embed"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

//go:embed completion
var completionScripts embed.FS

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return `The packages and "make install" install these already. Otherwise, in the shell's start-up file:

  source <(cofferdam completion bash)
  source <(cofferdam completion zsh)
  cofferdam completion fish | source`
}

func (c completionCommand) Run() error {
	script, err := completionScripts.ReadFile("completion/cofferdam." + c.Shell)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(script)
	return err
}

// completeCommand is what the scripts call, so that they need no list of flags.
// It fails when it has nothing to offer.
type completeCommand struct {
	Words []string `arg:"" help:"The command line so far, ending with the word to complete."`
}

func (c completeCommand) Run(parsed *kong.Context) error {
	found := completions(parsed.Model.Node, c.Words)
	if len(found) == 0 {
		return exitStatus(1)
	}
	fmt.Println(strings.Join(found, "\n"))
	return nil
}

func completions(node *kong.Node, words []string) []string {
	before, current := words[:len(words)-1], words[len(words)-1]
	var awaited *kong.Flag // the flag whose value comes next
	position := 0
	for _, word := range before {
		switch child := slices.IndexFunc(node.Children, func(n *kong.Node) bool { return n.Name == word }); {
		case awaited != nil:
			if word != "=" { // bash splits --flag=value into three words.
				awaited = nil
			}
		case strings.HasPrefix(word, "-"):
			awaited = flagWithValue(node, word)
		case child >= 0:
			node = node.Children[child]
		default:
			position++
		}
	}

	var offers []string
	switch {
	case awaited != nil:
		offers = awaited.EnumSlice()
	case strings.HasPrefix(current, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			offers = append(offers, "--"+flag.Name)
		}
	case position < len(node.Positional):
		offers = node.Positional[position].EnumSlice()
	default:
		for _, child := range node.Children {
			if !child.Hidden {
				offers = append(offers, child.Name)
			}
		}
	}
	return slices.DeleteFunc(offers, func(offer string) bool { return offer == "" || !strings.HasPrefix(offer, current) })
}

func flagWithValue(node *kong.Node, word string) *kong.Flag {
	for _, flag := range slices.Concat(node.AllFlags(false)...) {
		if "--"+flag.Name == word && !flag.IsBool() {
			return flag
		}
	}
	return nil
}
