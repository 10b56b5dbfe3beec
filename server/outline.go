package server

import (
	"cmp"
	"slices"
	"strings"

	"cofferdam/internal/host/safejson"
)

// An outline is what one pass over a message finds, before anything is decoded.
// encoding/json takes the last of two equal keys, and builds every value that it
// meets, so it can tell neither of these things in time.
type outline struct {
	// values is about how many keys and values there are. Counting stops past maxValues.
	values int
	// repeated says that an object outside the arguments has a key twice, in any
	// letter case, since encoding/json would take the one for the other.
	repeated bool
	// start and end are where params.arguments is. Both are 0 if it is not there.
	start, end int
}

// outlineOf must be given valid JSON.
func outlineOf(data []byte) (o outline) {
	// An object's level has its keys so far, and the last of them.
	type level struct {
		seen map[string]bool
		key  string
	}
	var levels []level
	inArguments := false
	for t := range safejson.Tokens(data) {
		if !t.Closes() {
			if o.values++; o.values > maxValues {
				break
			}
		}
		switch {
		case inArguments:
			o.start = cmp.Or(o.start, t.Start)
			if t.Depth == 2 && !t.Opens() {
				o.end, inArguments = t.End(), false
			}
		case t.Opens():
			levels = append(levels[:t.Depth], level{})
		case t.IsName:
			in := &levels[t.Depth-1]
			in.key = t.Unquoted()
			folded := strings.ToLower(strings.ToUpper(in.key))
			if in.seen == nil {
				in.seen = map[string]bool{}
			}
			o.repeated = o.repeated || in.seen[folded]
			in.seen[folded] = true
			inArguments = t.Depth == 2 && levels[0].key == "params" && in.key == "arguments" && o.start == 0
		}
	}
	return o
}

// split takes the arguments out of a message, and leaves an empty object there.
func (o outline) split(data []byte) (envelope, arguments []byte) {
	if o.end == 0 {
		return data, nil
	}
	return slices.Concat(data[:o.start], []byte("{}"), data[o.end:]), data[o.start:o.end]
}
