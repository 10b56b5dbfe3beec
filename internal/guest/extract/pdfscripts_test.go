package extract

import (
	"bytes"
	"compress/zlib"
	"encoding/ascii85"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

// drawnPDF is one page with these operators. Poppler does without its index.
func drawnPDF(operators string) []byte {
	return []byte("%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n" +
		"3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj\n" +
		"4 0 obj <<>> stream\nBT 50 700 Td /F 12 Tf " + operators + " ET\nendstream endobj\ntrailer <</Root 1 0 R>>\n")
}

func TestRaisedAndLoweredDigitsInPDFs(t *testing.T) {
	shifted := func(rise, text string) string { return " /F 8 Tf " + rise + " Ts (" + text + ") Tj 0 Ts /F 12 Tf " }
	for want, operators := range map[string]string{
		"Room 106 holds 10^6 or 106 cells": "(Room 106 holds 10) Tj" + shifted("4", "6") + "( or 106 cells) Tj",
		"10^-3 of H_2O":                    "(10) Tj" + shifted("4", "-3") + "( of H) Tj" + shifted("-2", "2") + "(O) Tj",
		"(km^2 )":                          `(\(km) Tj /F 8 Tf 4 Ts [(2) -70] TJ 0 Ts /F 12 Tf (\)) Tj`,
		"by ^14C":                          "(by ) Tj" + shifted("4", "14") + "(C) Tj",
		"the 1st and 2^(3)4":               "(the 1) Tj" + shifted("4", "st") + "( and 2) Tj" + shifted("4", "3") + "(4) Tj",
		"small 106 and 2^3":                "(small 10) Tj" + shifted("0", "6") + "( and 2) Tj" + shifted("4", "3"),
	} {
		wantIn(t, accept(t, drawnPDF(operators), wire.Extract{}).Text, want)
	}
}

func TestAScriptThatCannotBePlacedIsListed(t *testing.T) {
	got := markScripts("106 and 106\n", []box{{"10", 0, 0, 12, 12}, {"6", 12, -2, 16, 6}}, true)
	wantIn(t, got, "106 and 106\n", "not marked above: 10^6]")
}

func TestOnlyPDFsWithShiftedTextAreReadTwice(t *testing.T) {
	for operators, want := range map[string]bool{
		"(a) Tj 0 -14 Td /F 8 Tf (a smaller line) Tj":       false,
		`(a \) /F 8 Tf 4 Ts (b) Tj) Tj`:                     false,
		"(a) Tj 9 4 Td /F 8 Tf [(2) 5 (])] TJ":              true,
		"(a) Tj .7 0 0 .7 59 704 Tm <32> Tj":                true,
		"(a) Tj ET q .7 0 0 .7 59 704 cm BT (2) Tj ET Q BT": true,
	} {
		if mayShiftText(drawnPDF(operators)) != want {
			t.Errorf("%s: want %t", operators, want)
		}
		file := bytes.NewBufferString("4 0 obj << /Filter [ /ASCII85Decode /FlateDecode ] >>\nstream\n")
		text := ascii85.NewEncoder(file)
		packer := zlib.NewWriter(text)
		packer.Write([]byte("BT /F 12 Tf 50 700 Td " + operators + " ET"))
		packer.Close()
		text.Close()
		if mayShiftText(append(file.Bytes(), "~>endstream"...)) != want {
			t.Errorf("%s in ASCII85: want %t", operators, want)
		}
	}
	if mayShiftText(sample.PDF("a", "b", "c")) || mayShiftText(sample.File(t, "hebrew.pdf")) {
		t.Error("a PDF without raised text would be read twice")
	}
}

func TestScriptsInAPDFThatCairoWrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cairo.pdf")
	source := string(drawnPDF("(Room 106 holds 10) Tj /F 8 Tf 4 Ts (6) Tj 0 Ts /F 12 Tf ( cells) Tj"))
	text := accept(t, made(t, path, source, "pdftocairo", "-pdf", "-", path), wire.Extract{}).Text
	wantIn(t, strings.Join(strings.Fields(text), " "), "106 holds 10^6 cells")
}

func FuzzPDFScripts(f *testing.F) {
	f.Add(drawnPDF(`q 1 0 0 1 0 0 cm [(a\)) 1 <62>] TJ Q`), "106 a\n",
		`<word xMin="0" yMin="0" xMax="12" yMax="12">10</word>`+"\n"+`<word xMin="12" yMin="-2" xMax="16" yMax="6">6</word>`)
	f.Fuzz(func(t *testing.T, file []byte, page, boxes string) {
		mayShiftText(file)
		if got := markScripts(page, boxesOf(boxes), len(file)%2 == 0); len(got) < len(page) {
			t.Fatalf("%q became %q", page, got)
		}
	})
}
