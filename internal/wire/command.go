package wire

import (
	"strconv"
	"strings"
)

// MaxCommands is how many commands a Result holds.
const MaxCommands = maxCommands

// UnreadCommand stands for a command whose words are not known.
const UnreadCommand = "(a command that could not be read)"

// CommandLine is how a Result gives the execution of a program. It leaves out
// the first of argv, which is whatever name the caller chose to give.
func CommandLine(program string, argv []string) string {
	words := append([]string{program}, argv[min(1, len(argv)):]...)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n\"'\\") {
			words[i] = strconv.Quote(word)
		}
	}
	line := strings.Join(words, " ")
	return strings.Clone(line[:min(len(line), maxCommandBytes)])
}
