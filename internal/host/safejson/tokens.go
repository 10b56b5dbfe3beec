package safejson

import (
	"bytes"
	"errors"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// A Token is a bracket, a name or a scalar, and where it stands in its text.
type Token struct {
	// Text is the token as it is written, so a string has its quotes.
	Text  []byte
	Start int
	// Depth counts the objects and arrays around it. A bracket is outside its own.
	Depth  int
	IsName bool
}

// End is the offset just past the token.
func (t Token) End() int { return t.Start + len(t.Text) }

// IsString reports whether t is a string, which may be a name.
func (t Token) IsString() bool { return t.Text[0] == '"' }

// Opens reports whether t begins an object or an array.
func (t Token) Opens() bool { return t.Text[0] == '{' || t.Text[0] == '[' }

// Closes reports whether t ends an object or an array.
func (t Token) Closes() bool { return t.Text[0] == '}' || t.Text[0] == ']' }

// Unquoted returns a string's value, with U+FFFD for what is not Unicode.
func (t Token) Unquoted() string {
	value, _ := jsontext.AppendUnquote(nil, t.Text) // its only complaint is of what it replaced
	return string(value)
}

// Tokens walks all that encoding/json calls valid, and builds no values. It ends
// early in anything else.
func Tokens(text []byte) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		for end := 0; ; {
			depth := decoder.StackDepth()
			within, before := decoder.StackIndex(depth)
			if _, err := decoder.ReadToken(); err != nil {
				return
			}
			from := end
			end = int(decoder.InputOffset())
			t := Token{Text: bytes.TrimLeft(text[from:end], " \t\r\n,:"), Depth: min(depth, decoder.StackDepth())}
			t.Start, t.IsName = end-len(t.Text), within == '{' && before%2 == 0 && t.IsString()
			if !yield(t) {
				return
			}
		}
	}
}

// RepeatedKey returns a key that stands twice in one object of valid JSON, at any
// depth. Readers disagree on which of the two counts, so a log or a proxy could be
// shown one value while a tool used the other.
func RepeatedKey(text []byte) (key string, found bool) {
	_, err := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true)).ReadValue()
	if at, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return at.JSONPointer.LastToken(), true
	}
	return "", false
}
