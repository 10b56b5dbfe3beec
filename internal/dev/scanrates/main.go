// Command scanrates measures how often the injection scanner warns. It trusts its
// arguments, and only reads.
//
//	scanrates DIR…       each text file under the folders, in pages of a result's size
//	scanrates < LINES    each line of standard input, a JSON string
//
// It lists every warning on standard error and prints the rate on standard output.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/host/scan"
)

const pageSize = 10000

type tally struct{ texts, warned int }

func main() {
	var t tally
	var err error
	if len(os.Args) == 1 {
		err = t.lines(os.Stdin)
	}
	for _, dir := range os.Args[1:] {
		err = errors.Join(err, filepath.WalkDir(dir, t.file))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("%d of %d (%.3f%%)\n", t.warned, t.texts, 100*float64(t.warned)/float64(t.texts))
}

func (t *tally) add(name, text string) {
	t.texts++
	if findings := scan.Text(text); len(findings) > 0 {
		t.warned++
		fmt.Fprintln(os.Stderr, name, findings)
	}
}

func (t *tally) lines(r io.Reader) error {
	for decoder := json.NewDecoder(r); decoder.More(); {
		var text string
		if err := decoder.Decode(&text); err != nil {
			return err
		}
		t.add(fmt.Sprint(t.texts+1), text)
	}
	return nil
}

func (t *tally) file(path string, entry fs.DirEntry, err error) error {
	if err != nil || !entry.Type().IsRegular() {
		return err
	}
	text, err := os.ReadFile(path)
	if err == nil && strings.HasSuffix(path, ".gz") {
		text = inflate(text)
	}
	if utf8.Valid(text) && !bytes.Contains(text, []byte{0}) {
		for page := range slices.Chunk(text, pageSize) {
			t.add(path, string(page))
		}
	}
	return err
}

// inflate gives what it can of a damaged file, since test data has some.
func inflate(packed []byte) []byte {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(r, 64<<20))
	return text
}
