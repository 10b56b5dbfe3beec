// Package safejson walks JSON without decoding it, and writes JSON that is safe to
// print. It trusts no string in it: encoding/json takes the last of two equal
// keys, and leaves alone most characters that drive a terminal or hide text.
package safejson

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"cofferdam/internal/host/neutralize"
)

// Print writes value as one line.
func Print(w io.Writer, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(append(Escape(text), '\n'))
	}
	return err
}

// Escape rewrites compact JSON so that it is UTF-8 with no invisible character.
// What it decodes to stays the same.
func Escape(text []byte) []byte {
	if !bytes.ContainsFunc(text, neutralize.Invisible) && utf8.Valid(text) {
		return text
	}
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if !neutralize.Invisible(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		var units [2]uint16
		for _, unit := range utf16.AppendRune(units[:0], r) {
			out = hex.AppendEncode(append(out, `\u`...), []byte{byte(unit >> 8), byte(unit)})
		}
	}
	return out
}
