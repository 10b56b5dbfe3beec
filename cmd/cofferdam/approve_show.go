//go:build linux && (amd64 || arm64)

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/term"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/questions"
)

// showQuestion prints all of a question, in the person's pager if they are to be asked.
func showQuestion(ctx context.Context, q questions.Question, paged bool) error {
	text := questionText(q, term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "")
	if paged {
		pager := exec.CommandContext(ctx, "/bin/sh", "-c", cmp.Or(os.Getenv("PAGER"), "less 2>/dev/null"))
		// Keep the colours, and leave what was read on the screen.
		pager.Env = append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "-FX")+" -R")
		pager.Stdin, pager.Stdout, pager.Stderr = strings.NewReader(text), os.Stdout, os.Stderr
		// Nobody is asked about what they were not shown, so a pager that fails is passed over.
		if pager.Run() == nil || ctx.Err() != nil {
			return ctx.Err()
		}
	}
	_, err := fmt.Print(text)
	return err
}

// questionText escapes every line again, since a server at --url could send anything.
func questionText(q questions.Question, coloured bool) string {
	const bold = "1"
	colours := map[questions.Style]string{questions.Added: "32", questions.Removed: "31", questions.Hunk: "36"}
	var out strings.Builder
	say := func(colour, line string) {
		if line = strings.ReplaceAll(neutralize.Visible(line), "\n", `\n`); coloured && colour != "" {
			line = "\x1b[" + colour + "m" + line + "\x1b[m"
		}
		out.WriteString(line + "\n")
	}
	say(bold, q.Headline)
	say("", q.Size)
	say("", fmt.Sprintf("Question %s, from %s calling %s. It lapses at %s.", q.ID, q.Subject, q.Tool, q.Expires.Local().Format(time.TimeOnly)))
	for _, note := range q.Notes {
		say("", note)
	}
	for _, part := range q.Parts {
		say("", "")
		say(bold, part.Title)
		for style, line := range part.Lines() {
			if !part.Diff {
				line = "| " + line // or it could pass for a title
			}
			say(colours[style], line)
		}
	}
	return out.String()
}

// askYesOrNo takes anything but a plain yes or no for no answer.
func askYesOrNo(ctx context.Context) (yes, answered bool) {
	fmt.Fprint(os.Stderr, "Type y or n; anything else leaves it waiting: ")
	typed := make(chan string, 1)
	go func() { // it ends with the program
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-typed:
		yes = word == "y" || word == "yes"
		return yes, yes || word == "n" || word == "no"
	case <-ctx.Done():
		return false, false
	}
}
