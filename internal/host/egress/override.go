package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Many servers take a request for another method than its own, if a header, the query or
// a field called _method says so. They differ in how they read those, so this file reads
// widely, and what it cannot make out could be any method.
const anyMethod = "?"

// maxOverrides bounds the list. One more counts as anyMethod.
const maxOverrides = 8

type overrideList []string

func (l *overrideList) add(method string) {
	if method = strings.ToUpper(method); len(*l) >= maxOverrides {
		method = anyMethod
	}
	if !slices.Contains(*l, method) {
		*l = append(*l, method)
	}
}

func notLetter(r rune) bool { return r|0x20 < 'a' || r|0x20 > 'z' }

// overridesInHead returns the methods that the headers and the query name, sorted.
func (x *request) overridesInHead() []string {
	var found overrideList
	read := func(name, value string) {
		switch strings.ToLower(strings.Join(strings.FieldsFunc(name, notLetter), "")) {
		case "method", "httpmethod", "xmethod", "xhttpmethod", "methodoverride", "xmethodoverride", "httpmethodoverride", "xhttpmethodoverride":
			for word := range strings.FieldsFuncSeq(strings.ToUpper(value), notLetter) {
				found.add(word)
			}
		}
	}
	for name, values := range x.header {
		read(name, strings.Join(values, " "))
	}
	for pair := range strings.FieldsFuncSeq(x.url.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		name, _, _ = strings.Cut(name, "%00")
		read(unescaped(name), unescaped(value))
	}
	slices.Sort(found)
	return found
}

// unescaped decodes each escape that is well-formed, as lenient servers do.
func unescaped(text string) string {
	parts := strings.Split(text, "%")
	for i, part := range parts[1:] {
		if decoded, err := url.PathUnescape("%" + part); err == nil {
			parts[i+1] = decoded
		} else {
			parts[i+1] = "%" + part
		}
	}
	return strings.Join(parts, "")
}

// A syntax is how a field called _method looks in one kind of body, once that is in lower
// case and the name's letters are unescaped.
type syntax struct {
	// before has the bytes that can come before the name. After matches what follows it,
	// and captures the value if that is a plain word.
	before, after string
	// unescape is pairs for a strings.Replacer, beside those for the letters.
	unescape []string
	// escape spells one letter.
	escape string
}

// fieldSyntax returns the ways in which a server might find fields in the body.
func (x *request) fieldSyntax() (all []syntax) {
	kind := strings.ToLower(strings.Join(x.header["Content-Type"], ","))
	if strings.Contains(kind, "urlencoded") || strings.Contains(kind, "multipart") || strings.Trim(kind, " ,;") == "" && strings.EqualFold(x.method, http.MethodPost) {
		all = append(all, syntax{before: "&;+ []", after: `^(?:=([a-z]+)[&;]|[=\[\]]|%00)`, escape: "%%%02x", unescape: []string{"%5b", "[", "%5d", "]", "%20", " "}})
	}
	if strings.Contains(kind, "multipart") {
		all = append(all, syntax{
			before: "\"'=:[] \t", after: `^(?:"?\r\n\r\n([a-z]+)\r\n--|["';\r\n\[\]])`, escape: "%%%02x", unescape: []string{`\\`, "?", `\`, ""},
		})
	}
	if strings.Contains(kind, "json") {
		all = append(all, syntax{before: `"`, after: `^"(?:\s*:\s*"([a-z]+)"|\s*:|\s{32})`, escape: `\u%04x`})
	}
	return all
}

// overridesInBody returns the methods that a field names. It reads a window at a time.
func (x *request) overridesInBody(body *io.SectionReader, all []syntax) ([]string, error) {
	// A window opens with the end of the last, which has room for a name and its tail in any spelling.
	const window, overlap, tail = 256 << 10, 2 << 10, 128
	var found overrideList
	for _, s := range all {
		if encoding := strings.Join(x.header["Content-Encoding"], ""); encoding != "" && encoding != "identity" && s.before != `"` {
			return []string{anyMethod}, nil // a packed form, which some servers unpack
		}
		pairs := s.unescape
		for _, letter := range "_.methodMETHOD" {
			pairs = append(pairs, fmt.Sprintf(s.escape, letter), strings.ToLower(string(letter)))
		}
		var after *regexp.Regexp
		plain := strings.NewReplacer(pairs...)
		in := bufio.NewReaderSize(io.MultiReader(strings.NewReader("&"), io.NewSectionReader(body, 0, body.Size()), strings.NewReader("&")), int(min(body.Size()+3, window)))
		for last := false; !last; {
			raw, err := in.Peek(in.Size())
			if last = errors.Is(err, io.EOF); err != nil && !last {
				return nil, err
			}
			text := plain.Replace(strings.ToLower(string(raw)))
			for {
				before, rest, has := strings.Cut(text, "method")
				if text = rest; !has || !last && len(rest) < tail {
					break
				}
				// PHP reads a dot in a name as an underscore.
				if n := len(before); n < 2 || before[n-1] != '_' && before[n-1] != '.' || strings.IndexByte(s.before, before[n-2]) < 0 {
					continue
				}
				if after == nil {
					after = regexp.MustCompile(s.after)
				}
				if match := after.FindStringSubmatch(rest[:min(len(rest), tail)]); match != nil && match[1] != "" {
					found.add(match[1])
				} else if match != nil {
					found.add(anyMethod)
				}
			}
			_, _ = in.Discard(max(len(raw)-overlap, 0)) // it has been peeked at
		}
	}
	return found, nil
}
