package image

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// maxManifest is far more than a kernel, its modules and a root take to list.
const maxManifest = 1 << 20

// Export writes the named image to w, and returns its digest. The archive is a
// tar, compressed with zstd, of one folder that has the image's name: first the
// manifest, then the files in the order that it lists them.
func (s *Store) Export(ctx context.Context, name string, w io.Writer, progress Progress) (digest string, err error) {
	name, err = checkName(name)
	if err != nil {
		return "", err
	}
	_, m, lock, err := s.inspect(ctx, name, false)
	if err != nil {
		return "", fmt.Errorf("%w; run `cofferdam image build --name %s`", err, name)
	}
	defer lock.Close()
	manifestEntry, err := describe(ctx, lock.Name())
	if err != nil {
		return "", err
	}
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return "", err
	}
	defer compressed.Close()
	archive := tar.NewWriter(compressed)
	for _, f := range append([]file{manifestEntry}, m.Files...) {
		if f.Name == rootFile {
			progress.say("compressing the file system")
		}
		header := &tar.Header{Name: path.Join(name, f.Name), Size: f.Size, Mode: 0o444, ModTime: m.Built}
		if err := archive.WriteHeader(header); err != nil {
			return "", err
		}
		if err := sendFile(ctx, archive, s.imageDir(m.digest), f); err != nil {
			return "", err
		}
	}
	return digestPrefix + m.digest, errors.Join(archive.Close(), compressed.Close())
}

func sendFile(ctx context.Context, w io.Writer, dir string, want file) error {
	src, err := os.Open(filepath.Join(dir, want.Name))
	if err != nil {
		return err
	}
	defer src.Close()
	got, err := copyHashed(ctx, w, src, want.Name)
	if err == nil && got != want {
		return fmt.Errorf("the image %w: %s does not match its digest; run `cofferdam image build --force`", errDamaged, want.Name)
	}
	return err
}

// Import stores the image in an archive that Export wrote, and returns its name:
// the one given, or else the archive's. Every file is checked against the
// manifest. That shows the archive to be whole; only a digest, if one is given,
// shows it to be the one that was meant.
func (s *Store) Import(ctx context.Context, r io.Reader, name, digest string, progress Progress) (string, Image, error) {
	img, err := s.change(ctx, progress, func(progress Progress) (Image, error) {
		progress.say("checking the archive")
		stream, err := decompress(r)
		if err != nil {
			return Image{}, err
		}
		defer stream.Close()
		archive := tar.NewReader(stream)
		exportedAs, encoded, err := readFirstEntry(archive)
		if err != nil {
			return Image{}, err
		}
		if name, err = checkName(cmp.Or(name, exportedAs)); err != nil {
			return Image{}, err
		}
		m, err := parseManifest(encoded)
		if err != nil {
			return Image{}, err
		}
		if err := m.checkArch(); err != nil {
			return Image{}, fmt.Errorf("its image %w; export one from a host like this one", err)
		}
		if digest != "" && strings.TrimPrefix(digest, digestPrefix) != m.digest {
			return Image{}, fmt.Errorf("its digest is %s%s, not the one given", digestPrefix, m.digest)
		}
		if err := receiveFiles(ctx, archive, stream, s.outDir(), m); err != nil {
			return Image{}, err
		}
		if err := m.seal(s.outDir(), encoded); err != nil {
			return Image{}, err
		}
		return s.publish(ctx, name, m, true)
	})
	if err != nil {
		return "", Image{}, fmt.Errorf("the archive was not imported: %w", err)
	}
	return name, img, nil
}

func readFirstEntry(archive *tar.Reader) (folder string, encoded []byte, err error) {
	header, err := archive.Next()
	if err != nil || path.Base(header.Name) != manifestFile || path.Dir(header.Name) == "." || header.Size > maxManifest {
		return "", nil, errors.New("it is damaged, or was not written by `cofferdam image export`; for an OCI archive use `cofferdam image build --from`")
	}
	encoded, err = io.ReadAll(archive)
	return path.Dir(header.Name), encoded, err
}

// receiveFiles takes file names from the manifest, never from the archive.
func receiveFiles(ctx context.Context, archive *tar.Reader, stream io.Reader, dir string, m manifest) error {
	for _, want := range m.Files {
		header, err := archive.Next()
		if err != nil || header.Size != want.Size {
			return fmt.Errorf("%s is missing or has the wrong size; copy the archive again", want.Name)
		}
		dst, err := os.Create(filepath.Join(dir, want.Name))
		if err != nil {
			return err
		}
		got, err := copyHashed(ctx, dst, archive, want.Name)
		if err = errors.Join(err, dst.Close()); ctx.Err() != nil || errors.As(err, new(*os.PathError)) {
			return err // The fault is not the archive's.
		}
		if got != want {
			return fmt.Errorf("%s does not match its digest; copy the archive again", want.Name)
		}
	}
	// The compressor's checksum comes last.
	if _, err := io.Copy(io.Discard, contextReader{ctx, stream}); err != nil {
		return fmt.Errorf("it is damaged (%w); copy the archive again", err)
	}
	return nil
}
