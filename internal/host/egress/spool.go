package egress

import (
	"bytes"
	"io"
	"os"

	"cofferdam/internal/base/units"
	"cofferdam/internal/wire"
)

// maxInMemory holds nearly every page. Larger bodies go to an unlinked file, so that
// many callers' downloads do not add up in the server's memory.
const maxInMemory = 1 * units.MiB

// spool reads all of r. The length is a hint, and negative if unknown.
func (c *Call) spool(r io.Reader, length int64) (wire.Source, error) {
	var head bytes.Buffer
	if length <= maxInMemory {
		head.Grow(int(max(length, 0)) + bytes.MinRead)
		if _, err := head.ReadFrom(io.LimitReader(r, maxInMemory+1)); err != nil {
			return nil, err
		}
		if head.Len() <= maxInMemory {
			return bytes.NewReader(head.Bytes()), nil
		}
	}
	file, err := os.CreateTemp("", "cofferdam-download-")
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.spools = append(c.spools, file)
	c.mu.Unlock()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	size, err := io.Copy(file, io.MultiReader(&head, r))
	return io.NewSectionReader(file, 0, size), err
}
