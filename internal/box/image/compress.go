package image

import (
	"bufio"
	"compress/gzip"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// decompress undoes gzip or zstd, and passes anything else through.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	magic, _ := buffered.Peek(4)
	switch {
	case strings.HasPrefix(string(magic), "\x1f\x8b"):
		return gzip.NewReader(buffered)
	case string(magic) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

func openCompressed(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	stream, err := decompress(f)
	if err != nil {
		f.Close()
		return nil, err
	}
	return compressedFile{stream, f}, nil
}

type compressedFile struct {
	io.ReadCloser
	file *os.File
}

func (c compressedFile) Close() error {
	c.ReadCloser.Close()
	return c.file.Close()
}
