package writes

import (
	"errors"
	"regexp"
	"strings"
)

// A file that names its own encoding is read in it, whatever its bytes look like.
// The host has no character tables, so it refuses to make the two disagree.

const (
	// declarationBytes is how far from a file's start, or for a modeline its end,
	// a declaration is looked for. Browsers stop at an eighth of it.
	declarationBytes = 8192
	// encodingName tells the name of an encoding from any word after "coding:".
	encodingName = `["' \t]*((?:x-)?(?:(?:latin|iso|windows|win|cp|ibm|ms|koi|gb|big|tis|utf|ucs|l)[-_]?\d|` +
		`iso-latin|8859|ks_c|gbk|euc|sjis|shift|(?:us-?)?ascii|ansi|mac[-_]?(?:roman|intosh|cyr|greek|latin))[-\w]{0,12})`
)

var (
	declarations = []*regexp.Regexp{
		// Python, Ruby and Emacs: a comment on one of the first two lines.
		declaration(`\A(?:.*\n)?[ \t\f]*(?:#|//|;|%|--|/\*|<!--|\.\\"|\.\. ).*?coding[ \t]*[:=]`),
		declaration(`\A\s*<\?xml\s[^>]*?encoding\s*=`),
		// HTML and its templates, JSP and ASP.
		declaration(`\A\s*(?:[<{@][\s\S]*?)??<(?:meta\s|%@)[^>]*?(?:charset|pageEncoding)\s*=`),
		// CSS, LaTeX, Perl's documentation, mail and gettext, and SQL dumps.
		declaration(`(?m)^(?:@charset|\\usepackage\[|=encoding|"?Content-Type: text/.*charset=|(?:/\*!\d+ )?SET NAMES|SET client_encoding =)`),
	}
	modeline = declaration(`(?m)(?:^|\s)vim?:.*\b(?:fenc|fileencoding)=`)
)

func declaration(before string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + before + encodingName)
}

// declared returns the encoding that text says it is in, if it says. The name has
// only letters, digits, "-" and "_".
func declared(text string) string {
	// What follows a Markdown fence is about some other file.
	head, _, fenced := strings.Cut(strings.TrimPrefix(text[:min(len(text), declarationBytes)], byteOrderMark), "```")
	head = withFeeds(head, "\r")
	for _, pattern := range declarations {
		if match := pattern.FindStringSubmatch(head); match != nil {
			return strings.ToLower(match[1])
		}
	}
	if match := modeline.FindStringSubmatch(head + "\n" + text[max(len(text)-declarationBytes, 0):]); match != nil && !fenced {
		return strings.ToLower(match[1])
	}
	return ""
}

var (
	isUTF8 = regexp.MustCompile(`^(utf[-_]?8|cp65001)`).MatchString
	isWide = regexp.MustCompile(`^(utf|ucs)[-_]?(16|32|2|4)`).MatchString
)

// The ways in which text does not fit its file. Their words are for the caller.
var (
	errLegacy = errors.New("the file is not in a Unicode encoding, so only ASCII can be matched or put in it; " +
		"keep other characters out of oldText and newText, or change the file with run_code and apply_changes")
	errConverts = errors.New("the file is not in a Unicode encoding, and what reads it would misread this text as UTF-8; " +
		"change its ASCII with edit_file, or change it with run_code and apply_changes; to make it UTF-8, move it away first")
)

func notAsDeclared(label string) error {
	return errors.New("the text declares the encoding " + label + ", and characters outside ASCII would be stored as UTF-8; " +
		"use the format's escapes for them, or declare UTF-8 first, or change the file with run_code and apply_changes")
}

// agrees checks that an edit, which put in added, leaves the file in the encoding that it declares.
func (t Text) agrees(before Text, added string) error {
	label := declared(t.text)
	if label == "" {
		return nil
	}
	// A mark overrules a declaration.
	stillUTF8 := t.wide == nil && !t.legacy && !t.marked
	switch redeclared := label != declared(before.text); {
	case redeclared && (t.legacy && isUTF8(label) || (t.wide != nil) != isWide(label)):
		return errors.New("the file would declare the encoding " + label + ", which it is not stored in; convert it with run_code and apply_changes")
	case stillUTF8 && !isUTF8(label) && (!isASCII(added) || redeclared && !isASCII(t.text)):
		return notAsDeclared(label)
	}
	return nil
}
