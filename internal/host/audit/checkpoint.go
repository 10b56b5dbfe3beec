package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A position is a line of the chain, and the size of its file just after it.
type position struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
	Size int64  `json:"size"`
}

// A checkpoint says where the chain begins and ends. A chain alone cannot: it
// looks whole with either end cut off.
type checkpoint struct {
	V int `json:"v"`
	// First is the oldest line that retention has kept.
	First int64  `json:"first"`
	File  string `json:"file"`
	// Head is the newest line, and Synced the newest known to be on disk. Both
	// are in File, or just before it with a Size of zero.
	Head   position `json:"head"`
	Synced position `json:"synced"`
	Boot   string   `json:"boot"`
	// Capped is the first line that counts towards the size cap. A log that grew
	// before there was a cap must neither be cut for it nor stop the server.
	Capped int64 `json:"capped,omitempty"`
}

// checkpointSize is one disk sector. The checkpoint is rewritten in place after
// every line, and neither a kill nor a power cut tears a write of that size.
const checkpointSize = 512

// sign gives the stored form: a line of JSON, and a padded line with its signature.
func (c checkpoint) sign(k key) ([]byte, error) {
	text, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	signature := ed25519.Sign(k.private, text)
	text = base64.StdEncoding.AppendEncode(append(text, '\n'), signature)
	if len(text) >= checkpointSize {
		return nil, errors.New("the checkpoint has outgrown its sector")
	}
	return slices.Concat(text, bytes.Repeat([]byte{' '}, checkpointSize-1-len(text)), []byte{'\n'}), nil
}

var (
	errNoCheckpoint    = errors.New("the checkpoint is missing")
	errFalseCheckpoint = errors.New("the checkpoint does not bear the key's signature")
)

func parseCheckpoint(stored []byte, k key) (c checkpoint, err error) {
	if len(stored) == 0 {
		return c, errNoCheckpoint
	}
	text, encoded, _ := bytes.Cut(stored, []byte{'\n'})
	signature, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(encoded))
	if err != nil || !ed25519.Verify(k.public, text, signature) || json.Unmarshal(text, &c) != nil {
		return checkpoint{}, errFalseCheckpoint
	}
	if c.V != formatVersion {
		return checkpoint{}, fmt.Errorf("the log has format %d and this program knows %d (upgrade it)", c.V, formatVersion)
	}
	return c, nil
}

func readSector(f *os.File) ([]byte, error) {
	stored := make([]byte, checkpointSize)
	n, err := f.ReadAt(stored, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return stored[:n], err
}
