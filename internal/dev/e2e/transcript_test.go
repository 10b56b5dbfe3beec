package e2e

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

// TestTranscripts plays the files in testdata/runcode/transcripts:
//
//	=== session NAME   the calls that follow share a session
//	=== once NAME      each has a box of its own
//	--- LANGUAGE [exit=N] [limit=NAME] [seconds=N] [stdin=WORD] [pictures=N]
//	the code
//	>>> a line of stdout, all of which must be given if any is
//	has text that the result must hold
//	not text that it must not
func TestTranscripts(t *testing.T) {
	c := harness.Stdio(t, harness.Options{Args: harness.Heavy("--pool", "1", "--timeout", "4m", "--sessions", "2")}).Connect(t)
	files, _ := filepath.Glob("testdata/runcode/transcripts/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, file := range files {
		for _, part := range strings.Split("\n"+script(t, strings.TrimPrefix(file, "testdata/")), "\n=== ")[1:] {
			calls := strings.Split(part, "\n--- ")
			kind, name, _ := strings.Cut(calls[0], " ")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+name, func(t *testing.T) {
				for i, text := range calls[1:] {
					call := parseTranscribed(text)
					if kind == "session" {
						call.args["session"], call.args["end_session"] = "s", i == len(calls)-2
					}
					call.check(t, c.Call(t, "run_code", call.args))
				}
			})
		}
	}
}

// A transcribed call is one with what it must give.
type transcribed struct {
	args        harness.Args
	options     map[string]string
	stdout      string
	has, hasNot []string
}

func parseTranscribed(text string) transcribed {
	head, body, _ := strings.Cut(text, "\n")
	words := strings.Fields(head)
	c := transcribed{options: map[string]string{}}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		c.options[name] = value
	}
	var code string
	for line := range strings.SplitSeq(strings.TrimRight(body, "\n"), "\n") {
		switch mark, rest, _ := strings.Cut(line, " "); mark {
		case ">>>":
			c.stdout += rest + "\n"
		case "has":
			c.has = append(c.has, strings.ReplaceAll(rest, `\n`, "\n"))
		case "not":
			c.hasNot = append(c.hasNot, rest)
		default:
			code += line + "\n"
		}
	}
	c.args = harness.Args{"language": words[0], "code": code, "stdin": c.options["stdin"]}
	if seconds, err := strconv.Atoi(c.options["seconds"]); err == nil {
		c.args["timeout_seconds"] = seconds
	}
	return c
}

func (c transcribed) check(t *testing.T, r harness.Result) {
	t.Helper()
	var faults []string
	want := func(holds bool, what string) {
		if !holds {
			faults = append(faults, what)
		}
	}
	want(r.Meta.Limit == c.options["limit"], "the limit "+cmp.Or(c.options["limit"], "none"))
	if exit := cmp.Or(c.options["exit"], "0"); c.options["limit"] == "" {
		want(r.Meta.ExitCode != nil && strconv.Itoa(*r.Meta.ExitCode) == exit, "the exit code "+exit)
	}
	pictures := cmp.Or(c.options["pictures"], "0")
	want(strconv.Itoa(len(r.Images)) == pictures, pictures+" pictures")
	want(c.stdout == "" || r.Content() == c.stdout, "the stdout "+strconv.Quote(c.stdout))
	for _, text := range c.has {
		want(strings.Contains(r.Text, text), strconv.Quote(text))
	}
	for _, text := range c.hasNot {
		want(!strings.Contains(r.Text, text), "no "+strconv.Quote(text))
	}
	t.Logf("%.300s", r.Text)
	if len(faults) > 0 {
		t.Errorf("want %s from\n%sgot: %.3000s", strings.Join(faults, ", "), c.args["code"], r.Text)
	}
}
