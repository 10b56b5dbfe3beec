package charset

import (
	"slices"
	"strings"
	"testing"
)

func encode(t *testing.T, label, text string) []byte {
	t.Helper()
	c, ok := Lookup(label)
	if !ok {
		t.Fatalf("%s is not known", label)
	}
	b, err := c.enc.NewEncoder().Bytes([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func decode(c Charset, b []byte) string {
	text, _ := c.NewDecoder().Decode(b, true)
	return string(text)
}

func TestAShortTextIsReadOrCalledAmbiguous(t *testing.T) {
	// The detector has no model of the first five, and too little to go by in the rest.
	unsure := []string{"cp850", "cp1250", "latin2", "cp1256", "cp1257", "cp1254", "shift-jis", "cp932"}
	for _, c := range []struct{ label, text string }{
		{"cp1252", "name,city\nJosé,Lyon\n"},
		{"cp1252", "Müller;12\n"},
		{"cp1252", "café"},
		{"cp1252", "It’s “dry” – at 20°C, for £5.\n"},
		{"cp1252", "São Paulo,Zürich,Málaga,Århus\n"},
		{"cp1252", "MÜLLER;ÉVRY\n"},
		{"cp850", "Größe der Datei prüfen, später öffnen\n"},
		{"mac_roman", "L'été, la marée découvre les pieux à l'entrée.\n"},
		{"cp1250", "Pompy pracują całą noc, więc poziom wody spadł.\n"},
		{"latin2", "Čerpadla běžela celou noc a voda už klesá, příliš pomalu.\n"},
		{"cp1254", "Pompalar bütün gece çalıştı, su seviyesi düştü.\n"},
		{"cp1257", "Siurbliai dirbo visą naktį, vandens lygis sumažėjo.\n"},
		{"cp1251", "Имя;Город\nИван;Москва\n"},
		{"koi8_r", "Насосы работали всю ночь.\n"},
		{"cp866", "Насосы работали всю ночь.\n"},
		{"cp1253", "Οι αντλίες δούλευαν όλη τη νύχτα.\n"},
		{"cp1255", "המשאבות עבדו כל הלילה ומפלס המים ירד.\n"},
		{"cp1256", "عملت المضخات طوال الليل وانخفض الماء.\n"},
		{"cp874", "เครื่องสูบน้ำทำงานตลอดทั้งคืน\n"},
		{"gbk", "姓名,城市\n张三,北京\n"},
		{"big5", "抽水機整夜運轉，水位已經下降了。\n"},
		{"shift-jis", "ポンプは一晩中動いていました。\n"},
		{"cp932", "氏名,住所\n山田,東京\n"},
		{"euc_jp", "ポンプは一晩中動いていました。\n"},
		{"iso-2022-jp", "ポンプは一晩中動いていました。\n"},
		{"cp949", "펌프는 밤새 돌아갔고 수위가 내려갔다.\n"},
		{"utf-16le", "plain\r\n"},
	} {
		b := encode(t, c.label, c.text)
		if got, ok := Detect(b); !ok || !got.Guessed || decode(got, b) != c.text && (!got.Ambiguous || !slices.Contains(unsure, c.label)) {
			t.Errorf("%q in %s was taken for %+v", c.text, c.label, got.Name)
		}
	}
}

func TestAFewLinesMakeAGuessSure(t *testing.T) {
	for label, line := range map[string]string{
		"cp932": "ポンプは一晩中動いていました。水位は下がり、作業を再開しました。\n", "cp1251": "Насосы работали всю ночь.\n", "gbk": "今天上午完成了工作\n",
	} {
		text := strings.Repeat("id,name\n", 3000) + strings.Repeat(line, 4)
		b := encode(t, label, text)
		if got, _ := Detect(b); got.Ambiguous || decode(got, b) != text {
			t.Errorf("%s was taken for %+v", label, got)
		}
	}
	if got, _ := Detect([]byte(strings.Repeat("größer, höher, weiter\n", 9) + "\xff\n")); got.Name != UTF8 || got.Ambiguous {
		t.Errorf("UTF-8 with a stray byte was taken for %+v", got)
	}
}

func TestDetectBelievesADeclarationInLegacyText(t *testing.T) {
	for _, text := range []string{
		"#!/usr/bin/python\n# -*- coding: iso-8859-5 -*-\nя",
		`<?xml version="1.0" encoding="ISO-8859-5"?><a>я</a>`,
	} {
		if got, _ := Detect(encode(t, "iso-8859-5", text)); got.Name != "iso-8859-5" || got.Guessed {
			t.Errorf("%q was taken for %s", text, got.Name)
		}
		if got, _ := Detect([]byte(text)); got.Name != UTF8 {
			t.Errorf("%q, saved again as UTF-8, was taken for %s", text, got.Name)
		}
	}
}

func TestForResponse(t *testing.T) {
	const word = "Перемычка стоит"
	late := "<html><head><script>" + strings.Repeat("var a;", 500) + "</script><!-- <meta charset=gbk> -->"
	for name, c := range map[string]struct{ label, contentType, body string }{
		"header":            {"iso-8859-5", `text/html; Charset="ISO-8859-5"`, word},
		"header over meta":  {"iso-8859-5", "text/html;charset=iso-8859-5", "<meta charset=koi8-r>" + word},
		"mark over header":  {"utf-16be", "text/html; charset=koi8-r", "\ufeff" + word},
		"late meta":         {"iso-8859-5", "text/html", late + "<META CHARSET='iso-8859-5'>" + word},
		"http-equiv":        {"iso-8859-5", "text/html", `<meta content="text/html; charset=iso-8859-5" http-equiv=Content-Type>` + word},
		"unknown label":     {"utf-8", "text/html; charset=none", word},
		"nothing said":      {"cp1251", "text/plain", word},
		"default UTF-8":     {"cp1251", "text/plain; charset=utf-8", word},
		"default Latin-1":   {"utf-8", "text/plain; charset=iso-8859-1", word},
		"meta says UTF-16":  {"utf-8", "text/html", "<meta charset=utf-16>" + word},
		"header for UTF-16": {"utf-16le", "text/plain; charset=utf-16", word},
	} {
		body := encode(t, c.label, c.body)
		got, bom, ok := ForResponse(body, c.contentType)
		if !ok || decode(got, body[bom:]) != strings.TrimPrefix(c.body, "\ufeff") {
			t.Errorf("%s: taken for %q", name, got.Name)
		}
	}
}
