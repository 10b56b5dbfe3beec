package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
)

const key = `sk-9fQ/2b+Zx=&<"k %25\u7?~~~>Lm0Tr4vv8Hc1`

type codec struct{ encode, decode func(string) string }

func codecs() map[string]codec {
	same := func(s string) string { return s }
	text := func(data []byte, _ error) string { return string(data) }
	viaBase64 := func(e *base64.Encoding) codec {
		return codec{func(s string) string { return e.EncodeToString([]byte(s)) }, func(s string) string { return text(e.DecodeString(s)) }}
	}
	unquery := func(s string) string { s, _ = url.QueryUnescape(s); return s }
	toJSON := func(s string) string { return text(json.Marshal(s)) }
	fromJSON := func(s string) (out string) { json.Unmarshal([]byte(s), &out); return out }
	toHex := func(s string) string { return hex.EncodeToString([]byte(s)) }
	fromHex := func(s string) string { return text(hex.DecodeString(strings.ReplaceAll(s, "\n", ""))) }
	wrap := func(s string, width int, end string) string {
		return regexp.MustCompile(".{"+strconv.Itoa(width)+"}").ReplaceAllString(s, "$0"+end)
	}
	std := viaBase64(base64.StdEncoding)
	// Writing over an escape shifts the base64 that follows it.
	atEveryOffset := func(s string) (out string) {
		for offset := range 4 {
			out += std.decode(s[offset:])
		}
		return out
	}
	return map[string]codec{
		"plain":          {same, same},
		"base64":         std,
		"base64url":      viaBase64(base64.RawURLEncoding),
		"base64 wrapped": {func(s string) string { return wrap(std.encode(s), 76, "\r\n") }, std.decode},
		"base64 in URL":  {func(s string) string { return url.QueryEscape(std.encode(s)) }, func(s string) string { return atEveryOffset(unquery(s)) }},
		"hex":            {toHex, fromHex},
		"HEX":            {func(s string) string { return strings.ToUpper(toHex(s)) }, fromHex},
		"hex wrapped":    {func(s string) string { return wrap(toHex(s), 60, "\n") }, fromHex},
		"query":          {url.QueryEscape, unquery},
		"path":           {url.PathEscape, func(s string) string { s, _ = url.PathUnescape(s); return s }},
		"all percent":    {percentAll, unquery},
		"JSON":           {toJSON, fromJSON},
		"JSON as PHP":    {func(s string) string { return strings.ReplaceAll(toJSON(s), "/", `\/`) }, fromJSON},
		"HTML":           {html.EscapeString, html.UnescapeString},
	}
}

func percentAll(s string) (out string) {
	for _, c := range []byte(s) {
		out += fmt.Sprintf("%%%02x", c)
	}
	return out
}

// ragged returns pieces of random sizes.
type ragged struct {
	io.Reader
	random *rand.Rand
	most   int
}

func (r ragged) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), 1+r.random.IntN(r.most))])
}

func TestEveryFormIsScrubbedHoweverItIsSplit(t *testing.T) {
	scrubber, random := newScrubber(key), rand.New(rand.NewPCG(1, 2))
	for name, c := range codecs() {
		for range 40 {
			before, after := "before"+strings.Repeat(".", random.IntN(900)), strings.Repeat(".", 3+random.IntN(900))+"after..."
			echo := c.encode(before + "..." + key + "..." + key + after)
			if !strings.Contains(c.decode(echo), key) {
				t.Fatalf("%s: the unscrubbed echo does not hold the key", name)
			}
			found := false
			streamed, err := io.ReadAll(scrubber.Reader(ragged{strings.NewReader(echo), random, 1 << random.IntN(11)}, func() { found = true }))
			for _, got := range []string{string(streamed), scrubber.String(echo)} {
				decoded := c.decode(got)
				if err != nil || !found || len(got) != len(echo) || !strings.HasPrefix(decoded, before) || !strings.Contains(decoded, after[:len(after)-3]) {
					t.Fatalf("%s: what surrounds the key was damaged (%v):\n%s", name, err, got)
				}
				for i := range len(key) - 2 {
					if strings.Contains(decoded, key[i:i+3]) {
						t.Fatalf("%s: %q of the key is left in\n%s", name, key[i:i+3], decoded)
					}
				}
			}
		}
	}
}

func TestOverlappingValuesAreBothScrubbed(t *testing.T) {
	scrubber := newScrubber("first-shared", "shared-second")
	padding := strings.Repeat(" ", 500)
	got, _ := io.ReadAll(scrubber.Reader(iotest.OneByteReader(strings.NewReader("first-shared-second"+padding)), func() {}))
	if regexp.MustCompile("[a-z]").Match(got) {
		t.Errorf("got %q", bytes.TrimSpace(got))
	}
}

func TestOtherDataPassesUnchanged(t *testing.T) {
	data := make([]byte, 1<<20)
	rand.NewChaCha8([32]byte{}).Read(data)
	copy(data[len(data)-len(key)+1:], key)
	if err := iotest.TestReader(newScrubber(key).Reader(bytes.NewReader(data), func() { t.Error("a false match") }), data); err != nil {
		t.Errorf("%.200v", err)
	}
}

func TestWhatIsHeldBackDoesNotDependOnTheValue(t *testing.T) {
	broken := errors.New("broken")
	for _, tail := range []string{key[:10], "0123456789"} {
		source := io.MultiReader(strings.NewReader("data: one\n\n"+tail), iotest.ErrReader(broken))
		got, err := io.ReadAll(newScrubber(key).Reader(source, func() {}))
		if string(got) != "data: one\n\n" || !errors.Is(err, broken) {
			t.Errorf("with %q pending: got %q, %v", tail, got, err)
		}
	}
}

func BenchmarkScrub(b *testing.B) {
	data := make([]byte, 1<<20)
	rand.NewChaCha8([32]byte{}).Read(data)
	scrubber := newScrubber(key)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		io.Copy(io.Discard, scrubber.Reader(bytes.NewReader(data), func() {}))
	}
}
