package extract

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"cofferdam/internal/wire"
)

const (
	defaultMaxBody = 32 << 20
	// maxCodings bounds the work that a header can ask for. Real ones name one.
	maxCodings = 4
	// maxZstdWindow is far above the 8 MiB that RFC 9659 allows HTTP senders,
	// since some use their compressor's highest level anyway.
	maxZstdWindow = 128 << 20
)

// unpack undoes a Content-Encoding, up to limit bytes. It reports whether the
// compressed stream ended early, in which case browsers show what there is.
func unpack(body []byte, contentEncoding string, limit int64) (plain []byte, short bool, err error) {
	codings := strings.FieldsFunc(strings.ToLower(contentEncoding), func(r rune) bool { return r == ',' || r == ' ' })
	if len(codings) > maxCodings {
		return nil, false, fmt.Errorf("the body is compressed %d times over, and at most %d are undone", len(codings), maxCodings)
	}
	for _, coding := range slices.Backward(codings) {
		// Some servers put a charset here, and mean no coding.
		if len(body) == 0 || slices.Contains([]string{"identity", "none", "utf-8", "binary"}, coding) {
			continue
		}
		body, err = inflate(body, coding, limit)
		switch {
		case int64(len(body)) > limit:
			return nil, false, limitError{wire.LimitDownload,
				fmt.Errorf("the body unpacks to more than the download limit of %s", byteCount(limit))}
		case errors.Is(err, io.ErrUnexpectedEOF) && len(body) > 0:
			short = true
		case err != nil:
			return nil, false, fmt.Errorf("the body, sent with Content-Encoding %q, cannot be unpacked: %w", coding, err)
		}
	}
	return body, short, nil
}

// inflate returns at most limit+1 bytes, and with an error those before it.
func inflate(packed []byte, coding string, limit int64) ([]byte, error) {
	var r io.Reader
	switch in := bytes.NewReader(packed); coding {
	case "gzip", "x-gzip":
		z, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		r = z
	case "deflate":
		// The standard wants zlib's wrapper, and many servers leave it off.
		var err error
		if r, err = zlib.NewReader(in); err != nil {
			r = flate.NewReader(bytes.NewReader(packed))
		}
	case "br":
		r = brotli.NewReader(in)
	case "zstd":
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		defer z.Close()
		r = z
	default:
		return nil, errors.New("only gzip, deflate, br and zstd are known")
	}
	// Text shrinks about five times.
	out := bytes.NewBuffer(make([]byte, 0, min(6*int64(len(packed)), limit)+bytes.MinRead))
	_, err := out.ReadFrom(io.LimitReader(r, limit+1))
	if errors.Is(err, gzip.ErrHeader) { // bytes after the end of a whole stream
		err = nil
	}
	return out.Bytes(), err
}
