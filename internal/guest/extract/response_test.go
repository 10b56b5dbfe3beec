package extract

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"io"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func response(contentType, contentEncoding string) wire.Extract {
	return wire.Extract{Page: &wire.Page{URL: "https://example.com/docs/api/pump.html", ContentType: contentType, ContentEncoding: contentEncoding}}
}

func TestOnlyHTMLIsConverted(t *testing.T) {
	json := string(sample.File(t, "json-with-html.json"))
	const page = "<html><body><p>Hello <b>there</b>\r\n"
	for _, c := range []struct{ contentType, body, want string }{
		{"application/json", json, json},
		{"text/html", json, json},
		{"text/html", "no markup\n  at all\n", "no markup\n  at all\n"},
		{"text/plain", page, page},
		{"text/markdown", "# a\r\n<b>b</b>", "# a\r\n<b>b</b>"},
		{"application/rss+xml", "<rss><p>a</p></rss>", "<rss><p>a</p></rss>"},
		{"TEXT/HTML; charset=UTF-8", page, "Hello **there**\n"},
		{"application/xhtml+xml", page, "Hello **there**\n"},
		{"", page, "Hello **there**\n"},
		{"text/html", "", ""},
	} {
		if doc := accept(t, []byte(c.body), response(c.contentType, "")); doc.Text != c.want {
			t.Errorf("%q as %q gave %q", c.body, c.contentType, doc.Text)
		}
	}
	raw := response("text/html", "gzip")
	raw.Page.Raw = true
	wantIn(t, accept(t, sample.Gzip(t, sample.File(t, "cp1251-meta-only.html")), raw).Text, "<h1>Перемычка</h1>")
}

func TestTheBytesDecideWhatABodyIs(t *testing.T) {
	wantIn(t, accept(t, sample.PDF("Tide table"), response("text/html", "")).Text, "--- Page 1 ---\nTide table")
	wantIn(t, accept(t, sample.Docx(t, sample.Paragraph("", "Minutes"), nil), response("application/octet-stream", "")).Text, "Minutes")
	if accept(t, sample.PNG(t, sample.Flag(4, 4)), response("text/plain", "")).Picture == nil {
		t.Error("a PNG gave no picture")
	}
	refuse(t, noise(3000), response("text/html; charset=utf-8", ""), "", "binary data")
	refuse(t, noise(3000), response("text/plain; charset=koi8-r", ""), "", "binary data")
}

func pack(t *testing.T, coding string, b []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		return sample.Gzip(t, b)
	case "br":
		w = brotli.NewWriterLevel(&out, 1)
	case "zstd":
		w, _ = zstd.NewWriter(&out)
	case "deflate":
		w = zlib.NewWriter(&out)
	case "Deflate": // without its wrapper
		w, _ = flate.NewWriter(&out, flate.BestSpeed)
	}
	w.Write(b)
	w.Close()
	return out.Bytes()
}

func TestContentEncodings(t *testing.T) {
	text := strings.Repeat("The pumps ran all night.\n", 4000)
	for _, coding := range []string{"gzip", "br", "zstd", "deflate", "Deflate"} {
		t.Run(coding, func(t *testing.T) {
			body, job := pack(t, coding, []byte(text)), response("text/plain", coding)
			job.Page.MaxBytes = int64(len(text))
			if accept(t, body, job).Text != text {
				t.Error("the text changed")
			}
			job.Page.MaxBytes--
			refuse(t, body, job, wire.LimitDownload, "download limit")
		})
	}
	if accept(t, pack(t, "br", pack(t, "gzip", []byte(text))), response("text/plain", "gzip, br")).Text != text {
		t.Error("two codings were not undone")
	}
	body := pack(t, "gzip", []byte(text))
	wantNote(t, accept(t, body[:len(body)-20], response("text/plain", "gzip")), "ends early")
	refuse(t, sample.GzipBomb(t), response("text/html", "gzip"), wire.LimitDownload, "32.0 MiB")
	refuse(t, []byte(text), response("text/plain", "gzip"), "", "cannot be unpacked")
	refuse(t, body, response("text/plain", "compress"), "", `"compress"`)
	refuse(t, body, response("text/plain", strings.Repeat("gzip,", 50)), "", "50 times")
}
