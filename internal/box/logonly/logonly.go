// Package logonly keeps what a box's processes said out of an error's text. Those
// words are untrusted and may describe the host, so they are for the operator
// alone, whereas any error may reach a caller.
package logonly

import (
	"fmt"
	"strings"
)

type wordsError struct {
	error
	words string
}

func (w wordsError) Unwrap() error { return w.error }

// Attach returns an error that reads as err does, and carries words for Reveal.
func Attach(err error, words string) error {
	if words = strings.TrimSpace(words); err == nil || words == "" {
		return err
	}
	return wordsError{err, words}
}

// Reveal returns err with all its words in its text, for the log or a terminal.
func Reveal(err error) error {
	if words := wordsOf(err); len(words) > 0 {
		return fmt.Errorf("%w: %q", err, strings.Join(words, "; "))
	}
	return err
}

func wordsOf(err error) (words []string) {
	switch e := err.(type) { //nolint:errorlint // It visits the whole tree.
	case wordsError:
		return append(wordsOf(e.error), e.words)
	case interface{ Unwrap() error }:
		return wordsOf(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			words = append(words, wordsOf(inner)...)
		}
	}
	return words
}
