package main

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// A commandLine is what --help says, with each flag described once.
type commandLine struct {
	// Common are the flags of every command.
	Common []entry
	// Serve are the flags of serve, under their headings.
	Serve    []section
	Commands []command
}

type command struct {
	Usage, Help string
	// Own are the arguments, and the flags that no earlier command has.
	Own []entry
	// Shared names the flags that an earlier command has described.
	Shared     []string
	ServeFlags bool
}

func readCommands(ctx context.Context, p program) (line commandLine, _ error) {
	_, top, err := readHelp(ctx, p, "")
	if err != nil {
		return line, err
	}
	_, serve, err := readHelp(ctx, p, "serve")
	if err != nil {
		return line, err
	}
	line.Common = entriesUnder(top, "Flags")
	line.Serve = slices.DeleteFunc(serve, func(s section) bool { return s.Name == "Flags" || s.Name == "Arguments" })

	var described []entry
	for _, listed := range entriesUnder(top, "Commands") {
		usage, sections, err := readHelp(ctx, p, listed.Name)
		if err != nil {
			return line, err
		}
		c := command{Usage: usage, Help: listed.Help, Own: entriesUnder(sections, "Arguments")}
		c.ServeFlags = listed.Name != "serve" && len(entriesUnder(sections, line.Serve[0].Name)) > 0
		for _, flag := range entriesUnder(sections, "Flags") {
			switch {
			case slices.Contains(line.Common, flag):
			case slices.Contains(described, flag):
				c.Shared = append(c.Shared, strings.Fields(flag.Name)[0])
			default:
				c.Own, described = append(c.Own, flag), append(described, flag)
			}
		}
		line.Commands = append(line.Commands, c)
	}
	return line, nil
}

func entriesUnder(sections []section, name string) (entries []entry) {
	for _, s := range sections {
		if s.Name == name {
			entries = append(entries, s.Entries...)
		}
	}
	return entries
}

// readHelp parses kong's help: headings at the margin, and under them a name, two
// spaces and a text that may go on, indented further, in the next lines.
func readHelp(ctx context.Context, p program, command string) (usage string, sections []section, _ error) {
	text, err := output(p.command(ctx, append(strings.Fields(command), "--help")...))
	if err != nil {
		return "", nil, err
	}
	usage, text, _ = strings.Cut(text, "\n")
	usage = strings.TrimSuffix(strings.TrimPrefix(usage, "Usage: cofferdam "), " [flags]")

	text = regexp.MustCompile(`\n {7,}`).ReplaceAllString(text, " ")
	text = regexp.MustCompile(` \(\$COFFERDAM_\w+\)`).ReplaceAllString(text, "")
	heading, item := regexp.MustCompile(`^([A-Z]\w+):?$`), regexp.MustCompile(`^  (?:    |-\w, )?(\S.*?)  +(.+)$`)
	for line := range strings.SplitSeq(text, "\n") {
		if m := heading.FindStringSubmatch(line); m != nil {
			sections = append(sections, section{Name: m[1]})
		} else if m := item.FindStringSubmatch(line); m != nil && len(sections) > 0 {
			last := &sections[len(sections)-1]
			name := strings.TrimSuffix(m[1], ",...")
			if strings.HasPrefix(name, "--") {
				name = strings.Replace(name, "=", " ", 1)
			}
			last.Entries = append(last.Entries, entry{name, m[2]})
		}
	}
	return usage, slices.DeleteFunc(sections, func(s section) bool { return s.Name == "Examples" }), nil
}
