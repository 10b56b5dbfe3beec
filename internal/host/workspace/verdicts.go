package workspace

import (
	"bytes"
	"encoding/json"
	"io"

	"cofferdam/internal/wire"
)

// A verdictFile keeps the start of what is written to it.
type verdictFile struct{ bytes.Buffer }

func (f *verdictFile) Write(p []byte) (int, error) {
	_, _ = f.Buffer.Write(p[:min(len(p), wire.MaxVerdictBytes-f.Len())]) // into memory
	return len(p), nil
}

func (*verdictFile) Close() error { return nil }

// Verdicts receives the file named wire.VerdictsName. Fresh says that no code has run
// in the box before this call; if some has, the file is dropped.
func (t *Transfer) Verdicts(fresh bool) io.WriteCloser {
	if !fresh {
		return &verdictFile{}
	}
	return &t.verdicts
}

// remember takes only the first value, which the agent sent before it started the
// code. Whoever takes the agent over afterwards can only add to the end.
func (t *Transfer) remember() {
	var found wire.Verdicts
	if json.NewDecoder(&t.verdicts).Decode(&found) == nil {
		t.selection.Remember(found)
	}
}
