package snapshot

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const blockBytes = 4096

// EachBlock visits the blocks of a file that are not all zeros, without reading
// its holes, and returns its size. A block is good only during its visit.
func EachBlock(file *os.File, visit func(offset int64, block []byte)) (size int64, err error) {
	if size, err = file.Seek(0, io.SeekEnd); err != nil {
		return 0, err
	}
	buffer, zeros := make([]byte, 64*blockBytes), make([]byte, blockBytes)
	for offset := int64(0); offset < size; {
		offset, err = file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return size, err
		}
		offset -= offset % blockBytes
		n, err := file.ReadAt(buffer, offset)
		if err != nil && (n == 0 || !errors.Is(err, io.EOF)) {
			return size, err
		}
		for block := range slices.Chunk(buffer[:n], blockBytes) {
			if !bytes.Equal(block, zeros[:len(block)]) {
				visit(offset, block)
			}
			offset += int64(len(block))
		}
	}
	return size, nil
}
