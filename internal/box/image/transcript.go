package image

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// An error quotes the last lines of a step's output, up to this much.
const (
	keptLines  = 15
	maxLineLen = 300
)

// A transcript receives a step's output. It turns apt's status lines into
// progress, and keeps the end of the rest.
type transcript struct {
	step     string
	progress Progress

	partial []byte
	tail    []string
	told    string
}

func (t *transcript) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		t.partial = append(t.partial, piece[:min(len(piece), maxLineLen-len(t.partial))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			t.endLine()
		}
	}
	return len(p), nil
}

func (t *transcript) endLine() {
	line := strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, string(t.partial)))
	t.partial = t.partial[:0]
	if line == "" || t.reportStatus(line) {
		return
	}
	t.tail = append(t.tail, line)
	t.tail = t.tail[max(0, len(t.tail)-keptLines):]
}

// reportStatus takes a line such as "pmstatus:libc6:amd64:12.5:Unpacking libc6".
func (t *transcript) reportStatus(line string) bool {
	fields := strings.Split(line, ":")
	doing, ok := map[string]string{"dlstatus": "downloaded", "pmstatus": "installed"}[fields[0]]
	if !ok {
		return false
	}
	for _, field := range fields[min(2, len(fields)):] {
		percent, err := strconv.ParseFloat(field, 64)
		if err != nil {
			continue
		}
		const stride = 10 // Each report may be a line in a log.
		if status := fmt.Sprintf("%s: %d%% %s", t.step, int(percent)/stride*stride, doing); status != t.told {
			t.told = status
			t.progress.say("%s", status)
		}
		break
	}
	return true
}

// explain makes the error of a step that failed.
func (t *transcript) explain(cause error) error {
	t.endLine()
	output := "  " + hidePasswords(strings.Join(t.tail, "\n  "))
	for _, known := range []struct{ sign, cure string }{
		{`bwrap: .*(namespace|uid map|Permission denied|not permitted)`, "bubblewrap cannot make its jail here; `cofferdam doctor` says why"},
		{`NO_PUBKEY|is not signed`, "this host does not know the key that signs Debian 13; upgrade its package debian-archive-keyring"},
		{`Failed to fetch|Could not resolve`, "a Debian mirror is out of reach; name another in " + mirrorVariable + ", or bring the image with `cofferdam image import`"},
		{`Unable to locate package|No matching distribution|E404`, "check the package's name"},
	} {
		if regexp.MustCompile(known.sign).MatchString(output) {
			return fmt.Errorf("%s: %w:\n%s\n%s", t.step, cause, output, known.cure)
		}
	}
	return fmt.Errorf("%s: %w:\n%s", t.step, cause, output)
}

func hidePasswords(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return regexp.MustCompile(`://[^/@\s]+@`).ReplaceAllString(text, "://***@")
}
