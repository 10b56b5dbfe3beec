package wire

import "time"

// Extract asks for a source to be turned into text or a picture.
type Extract struct {
	// Size is the source's length in bytes; Host.Do sets it.
	Size int64 `json:"size"`
	// Name is the file's base name, a hint to its type.
	Name string `json:"name,omitempty"`
	// Page is set when the source is the body of an HTTP response. The whole
	// text then comes back, and the host pages it.
	Page *Page `json:"page,omitempty"`
	// TextOnly refuses a picture without decoding it.
	TextOnly bool `json:"text_only,omitempty"`
	// PDFPage asks for that page of a PDF, from 1, as a picture. Any other source is then refused.
	PDFPage int64 `json:"pdf_page,omitempty"`

	// Unmasked leaves the credentials in the text that a file is converted to.
	Unmasked bool `json:"unmasked,omitempty"`

	// Encoding overrides detection.
	Encoding string `json:"encoding,omitempty"`
	// Offset (from 1) and Limit choose lines; Tail chooses the last ones. Zero is unset.
	Offset int64 `json:"offset,omitempty"`
	Limit  int64 `json:"limit,omitempty"`
	Tail   int64 `json:"tail,omitempty"`
	// StartIndex characters of the chosen lines are skipped, and then at most
	// MaxChars come back; zero is no cap.
	StartIndex int64 `json:"start_index,omitempty"`
	MaxChars   int64 `json:"max_chars"`

	// Find asks for the chosen lines that match it, as Document.Found. See ParseFind.
	Find string `json:"find,omitempty"`
	// Folder says that the source is a stream of entries, in all of which Find is
	// sought. Offset is then the number of the first passage.
	Folder bool `json:"folder,omitempty"`
	// Outline asks for the main headings of a file that is longer than MaxChars.
	// A Page always gets them.
	Outline bool `json:"outline,omitempty"`

	// Budget, if set, is how long converting, rendering or searching may take. What
	// is done by then comes back with a note, so it should be short of the call's
	// time limit.
	Budget time.Duration `json:"budget,omitempty"`
}

// Page is what the host saw of an HTTP response.
type Page struct {
	URL             string `json:"url"`
	ContentType     string `json:"content_type,omitempty"`
	ContentEncoding string `json:"content_encoding,omitempty"`
	// Fragment is the URL's, decoded. Document.Start says where it is.
	Fragment string `json:"fragment,omitempty"`
	// FindFrom is the character at which Extract.Find starts.
	FindFrom int64 `json:"find_from,omitempty"`
	// Converted is set when the source is the text that came of this page before,
	// and is its Document.Format. Only Document.Found comes back.
	Converted string  `json:"converted,omitempty"`
	Render    *Render `json:"render,omitempty"`
	// Raw asks for the decoded text, not converted.
	Raw bool `json:"raw,omitempty"`
	// MaxBytes caps the body once ContentEncoding is undone; zero means 32 MiB.
	MaxBytes int64 `json:"max_bytes,omitempty"`
}

// A Document answers an Extract. Every string in it is untrusted.
type Document struct {
	// Refusal says why there is no text: what the source is, and the cure.
	Refusal string `json:"refusal,omitempty"`
	// Limit is set beside Refusal when the source is too large once unpacked.
	Limit Limit `json:"limit,omitempty"`
	// Invalid is set beside Refusal when the fault is in the caller's arguments.
	Invalid bool `json:"invalid,omitempty"`

	// Format is what the source was taken for.
	Format string `json:"format,omitempty"`
	// Encoding is the character set's name, and Guessed says that it is a guess.
	Encoding string `json:"encoding,omitempty"`
	Guessed  bool   `json:"guessed,omitempty"`
	// Notes are remarks for the reader, such as that the article was hidden.
	Notes []string `json:"notes,omitempty"`
	// Masked are the kinds of the credentials that were replaced in a converted file.
	Masked []string `json:"masked,omitempty"`
	// HiddenText is the start of what a page hid from view, for the injection scan.
	HiddenText string `json:"hidden_text,omitempty"`

	// Shell says that a page seems to wait for its scripts to fill it in.
	Shell bool `json:"shell,omitempty"`
	// Start is the character that Page.Fragment names, or nil if there is none such.
	Start   *int64   `json:"start,omitempty"`
	Outline *Outline `json:"outline,omitempty"`
	Found   *Found   `json:"found,omitempty"`

	// FirstLine is the number of Text's first line, and TotalLines the count in
	// the source. Each is zero when finding out would mean reading it all.
	FirstLine  int64 `json:"first_line,omitempty"`
	TotalLines int64 `json:"total_lines,omitempty"`
	// Cut says that MaxChars ended Text before the chosen lines did, and
	// MoreLines that the source goes on after the chosen lines.
	Cut       bool `json:"cut,omitempty"`
	MoreLines bool `json:"more_lines,omitempty"`

	// Text and Picture travel in frames of their own.
	Text    string   `json:"-"`
	Picture *Picture `json:"-"`
}
