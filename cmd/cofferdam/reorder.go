//go:build linux && (amd64 || arm64)

package main

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// flagsFirst moves a command's arguments behind its flags, since kong ends a list
// of arguments at the first flag, and people type `serve a --pool 2 b`.
func flagsFirst(command *kong.Node, args []string) []string {
	var front, arguments []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		child := slices.IndexFunc(command.Children, func(n *kong.Node) bool { return n.Name == arg })
		switch {
		case arg == "--":
			arguments, i = slices.Concat([]string{arg}, arguments, args[i+1:]), len(args)
		case takesValue(command, arg):
			if i++; i == len(args) {
				return args // the value is missing, and no argument must stand in for it
			}
			front = append(front, arg, args[i])
		case child >= 0:
			command, front = command.Children[child], append(front, arg)
		case strings.HasPrefix(arg, "-"):
			front = append(front, arg)
		default:
			arguments = append(arguments, arg)
		}
	}
	if command.Hidden || len(command.Positional) == 0 {
		return args
	}
	return append(front, arguments...)
}

func takesValue(command *kong.Node, arg string) bool {
	for ; command != nil; command = command.Parent {
		for _, flag := range command.Flags {
			name, long := strings.CutPrefix(arg, "--")
			if long && (name == flag.Name || slices.Contains(flag.Aliases, name)) || flag.Short != 0 && arg == "-"+string(flag.Short) {
				return !flag.IsBool()
			}
		}
	}
	return false
}
