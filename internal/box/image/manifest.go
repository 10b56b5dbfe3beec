package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"cofferdam/internal/box/arch"
)

// formatVersion covers manifests and exported archives. Format 1 had no contents
// or architecture, and was always amd64. Format 2 had a runsc, which is not used.
const formatVersion = 3

const (
	manifestFile = "manifest.json"
	kernelFile   = "kernel"
	runscFile    = "runsc"
	rootFile     = "root.erofs"
	moduleSuffix = ".ko"
	digestPrefix = "sha256:"
)

// A manifest lists an image's files. Its own hash is the image's digest.
type manifest struct {
	Version  int      `json:"version"`
	Arch     string   `json:"arch"`
	Recipe   string   `json:"recipe"`
	Spec     Spec     `json:"spec"`
	Contents Contents `json:"contents"`
	// Built is also the modification time of every file, so that a write to one
	// shows in a stat.
	Built time.Time `json:"built"`
	Files []file    `json:"files"`

	digest string // in hex
}

type file struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// parseManifest accepts only names that cannot leave the image's folder.
func parseManifest(data []byte) (manifest, error) {
	var m manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("its manifest is unreadable: %w", err)
	}
	if m.Version < 1 || m.Version > formatVersion {
		return m, fmt.Errorf("it has format %d, and this release of Cofferdam reads formats 1 to %d", m.Version, formatVersion)
	}
	module := regexp.MustCompile(`^[\w-]+\.ko$`)
	var names []string
	for _, f := range m.Files {
		known := f.Name == kernelFile || f.Name == rootFile || f.Name == runscFile && m.Version == 2 || module.MatchString(f.Name)
		if !known || slices.Contains(names, f.Name) {
			return m, fmt.Errorf("its manifest lists the unexpected file %q", f.Name)
		}
		names = append(names, f.Name)
	}
	if !slices.Contains(names, kernelFile) || !slices.Contains(names, rootFile) {
		return m, errors.New("its manifest lacks the kernel or the root file system")
	}
	if m.Version == 1 && m.Spec.From == "" {
		m.Contents = firstStockContents()
	}
	m.Arch = cmp.Or(m.Arch, "amd64")
	sum := sha256.Sum256(data)
	m.digest = hex.EncodeToString(sum[:])
	return m, nil
}

// checkArch refuses an image that this host cannot boot.
func (m manifest) checkArch() error {
	if host := arch.Guest().Name; m.Arch != host {
		return fmt.Errorf("%w: it is for %s, and this host is %s", errForeign, m.Arch, host)
	}
	return nil
}

// writeManifest completes m with the files in dir, and seals them.
func writeManifest(ctx context.Context, dir string, m manifest) (manifest, error) {
	m.Version, m.Built = formatVersion, m.Built.UTC().Truncate(time.Second)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return m, err
	}
	for _, entry := range entries {
		f, err := describe(ctx, filepath.Join(dir, entry.Name()))
		if err != nil {
			return m, err
		}
		m.Files = append(m.Files, f)
	}
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return m, err
	}
	if m, err = parseManifest(data); err != nil {
		return m, err
	}
	return m, m.seal(dir, data)
}

// seal stores the encoded manifest beside its files, and makes them durable and
// read-only.
func (m manifest) seal(dir string, encoded []byte) error {
	if err := os.WriteFile(filepath.Join(dir, manifestFile), encoded, 0o600); err != nil {
		return err
	}
	for _, f := range append([]file{{Name: manifestFile}}, m.Files...) {
		path := filepath.Join(dir, f.Name)
		if err := errors.Join(os.Chmod(path, 0o444), os.Chtimes(path, time.Time{}, m.Built), syncPath(path)); err != nil {
			return err
		}
	}
	return nil
}

// check compares the files in dir with the manifest. Unless told to be thorough,
// it hashes only those that have been touched.
func (m manifest) check(ctx context.Context, dir string, thorough bool) error {
	for _, want := range m.Files {
		path := filepath.Join(dir, want.Name)
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Size() != want.Size {
			return fmt.Errorf("%s has %d bytes, not %d", want.Name, info.Size(), want.Size)
		}
		if !thorough && info.ModTime().Equal(m.Built) {
			continue
		}
		got, err := describe(ctx, path)
		if err != nil {
			return err
		}
		// The time records the verdict for the next check. A read-only cache
		// cannot keep it, and is hashed again.
		if got != want {
			_ = os.Chtimes(path, time.Time{}, m.Built.Add(time.Second))
			return fmt.Errorf("%s does not match its digest", want.Name)
		}
		_ = os.Chtimes(path, time.Time{}, m.Built)
	}
	return nil
}

func describe(ctx context.Context, path string) (file, error) {
	f, err := os.Open(path)
	if err != nil {
		return file{}, err
	}
	defer f.Close()
	return copyHashed(ctx, io.Discard, f, filepath.Base(path))
}

// copyHashed copies src to dst and describes what passed.
func copyHashed(ctx context.Context, dst io.Writer, src io.Reader, name string) (file, error) {
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(hash, dst), contextReader{ctx, src}, make([]byte, 256<<10))
	return file{Name: name, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, err
}

// A contextReader lets a copy of a gigabyte be interrupted.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
