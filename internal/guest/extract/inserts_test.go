package extract

import (
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func withInsert(t *testing.T, file string) string {
	t.Helper()
	return string(sample.Docx(t, sample.Paragraph("", "Terms")+`<w:altChunk r:id="c"/>`+sample.Paragraph("", "End"), sample.Parts{
		"word/_rels/document.xml.rels": `<Relationships><Relationship Id="c" Type="aFChunk" Target="/word/chunk.dat"/></Relationships>`,
		"word/chunk.dat":               file,
	}))
}

func TestFilesInsertedInADocxAreRead(t *testing.T) {
	wantIn(t, accept(t, sample.File(t, "altchunk.docx"), wire.Extract{}).Text, "Terms\n\nNotice period: 90 days.\n")
	const clause = "Größe 10^6"
	for kind, file := range map[string]string{
		"html":     "<p>Gr&ouml;ße 10<sup>6</sup><span hidden>SECRET</span>",
		"text":     "\ufeffGröße 10^6\r\n",
		"rtf":      `{\rtf1\ansi Gr\'f6\'dfe 10{\super 6}\par}`,
		"docx":     string(sample.Docx(t, sample.Paragraph("", clause), nil)),
		"archive":  "MIME-Version: 1.0\nContent-Type: multipart/related;\n boundary=\"b\"\n\n--b\nContent-Type: text/html; charset=\"iso-8859-1\"\nContent-Transfer-Encoding: quoted-printable\n\n<p>Gr=F6=DFe 10<su=\np>6</sup>\n--b\nContent-Type: image/png\n\nAAAA\n--b--\n",
		"one part": "MIME-Version: 1.0\r\nContent-Type: text/html; charset=utf-8\r\nContent-Transfer-Encoding: base64\r\n\r\nR3LDtsOfZSAxMDxzdXA+Njwvc3VwPg==\r\n",
	} {
		if got := accept(t, []byte(withInsert(t, file)), wire.Extract{}).Text; got != "Terms\n\n"+clause+"\n\nEnd\n" {
			t.Errorf("%s gave %q", kind, got)
		}
	}
}

func TestInsertsThatCannotBeReadAreMarked(t *testing.T) {
	deep := "bottom"
	for range 8 {
		deep = withInsert(t, deep)
	}
	for _, file := range []string{deep, withInsert(t, deep[:100])} {
		text := accept(t, []byte(file), wire.Extract{}).Text
		if wantIn(t, text, "[embedded document left out: ", "End"); strings.Contains(text, "bottom") {
			t.Errorf("got %q", text)
		}
	}
}
