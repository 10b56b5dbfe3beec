package tools

// A Link leads to a file that code left in out/. Only the subject who ran the
// code can read it, and only for a while.
type Link struct {
	URI string
	// Name is a safe form of the file's path under out/.
	Name string
	MIME string
	Size int64
}

// An Output is what a Link leads to: bytes if Blob is not nil, or else text.
type Output struct {
	MIME string
	Text string
	Blob []byte
}
