package egress

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"cofferdam/internal/base/units"
)

// maxPushHead is room for several thousand refs.
const maxPushHead = 1 * units.MiB

// A Push is what a git push would do, as the start of its request says.
type Push struct {
	Refs []Ref
	// Options are those of git push -o, on which some servers act.
	Options []string
}

// A Ref would move from Old to New. Old is empty for a new one, and New for one that is deleted.
type Ref struct{ Name, Old, New string }

// isPush is true of whatever a server could take for one. Asking which refs there are is not.
func (x *request) isPush() bool {
	if x.body == nil && (x.method == http.MethodGet || x.method == http.MethodHead) {
		return false
	}
	signs := unescaped(x.url.Path) + " " + unescaped(x.url.RawQuery) + " " + strings.Join(x.header["Content-Type"], " ")
	return strings.Contains(strings.ToLower(signs), "git-receive-pack")
}

// readPush reads up to the pack, and leaves the body as it was. It returns nil for
// anything but the plainest form, in which no server can find other refs.
func (x *request) readPush() *Push {
	if x.body == nil || len(x.header["Content-Encoding"]) > 0 {
		return nil
	}
	var read bytes.Buffer
	body := x.body
	defer func() { x.body = io.MultiReader(&read, body) }()
	return parsePush(io.TeeReader(io.LimitReader(body, maxPushHead), &read), func() bool { return read.Len() < maxPushHead })
}

// parsePush follows gitprotocol-pack(5). Whole says whether an end of input is the body's own.
func parsePush(in io.Reader, whole func() bool) *Push {
	const id = `([0-9a-f]{40}|[0-9a-f]{64})`
	command, shallow := regexp.MustCompile(`^`+id+` `+id+` ([^\x00- ]+)(?:\x00[ -~]*)?\n?$`), regexp.MustCompile(`^shallow `+id+`\n?$`)
	orNone := func(id string) string {
		if strings.Trim(id, "0") == "" {
			return ""
		}
		return id
	}
	push := &Push{}
	// The refs end at a flush, and so do the options, if there are any.
	for flushes := 0; ; {
		var head [4]byte
		_, err := io.ReadFull(in, head[:])
		if flushes > 0 && (err == io.EOF && whole() || err == nil && string(head[:]) == "PACK" && len(push.Refs) > 0) {
			return push
		}
		length, malformed := strconv.ParseUint(string(head[:]), 16, 16)
		if err != nil || malformed != nil || length > 0 && length <= 4 || flushes == 2 || flushes == 1 && len(push.Refs) == 0 {
			return nil
		}
		if length == 0 {
			flushes++
			continue
		}
		line := make([]byte, length-4)
		if _, err := io.ReadFull(in, line); err != nil {
			return nil
		}
		switch match := command.FindStringSubmatch(string(line)); {
		case flushes == 1:
			push.Options = append(push.Options, string(line))
		case match != nil:
			push.Refs = append(push.Refs, Ref{Name: match[3], Old: orNone(match[1]), New: orNone(match[2])})
		case !shallow.Match(line):
			return nil
		}
	}
}
