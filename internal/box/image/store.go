package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An Image is what a driver needs to boot. Its files never change.
type Image struct {
	// Digest is "sha256:" and 64 hex digits. It covers all the files.
	Digest string
	// Kernel is the path of an uncompressed kernel, and Root of an uncompressed erofs.
	Kernel string
	Root   string
	// Modules are the paths of uncompressed modules, in the order to load them.
	Modules []string
	// InlineTails marks an image of format 1, which is packed in a way that gVisor cannot map.
	InlineTails bool
}

// Progress is told, in a few words, what slow step is under way. It may be nil.
type Progress func(step string)

func (p Progress) say(format string, args ...any) {
	if p != nil {
		p(fmt.Sprintf(format, args...))
	}
}

// The reasons why a name has no usable image.
var (
	errMissing  = errors.New("has not been built")
	errOutdated = errors.New("was built by another release of Cofferdam")
	errForeign  = errors.New("has the wrong architecture")
	errDamaged  = errors.New("is damaged")
)

// A Store is the images in one cache folder. Any number of goroutines and
// processes may use that folder at once.
type Store struct {
	// Registries may be set before its first use.
	Registries Registries

	cache string
	dir   string
	// recipe is the ID that a current image has.
	recipe string
	now    func() time.Time
	// assemble writes the files of an image.
	assemble func(context.Context, builder) (Contents, error)

	mu sync.Mutex
	// held has a shared lock on each image that was handed out, by digest, which
	// keeps it from being removed.
	held map[string]*os.File
}

// NewStore touches nothing on disk.
func NewStore(cache string) *Store {
	if abs, err := filepath.Abs(cache); err == nil {
		cache = abs
	}
	return &Store{cache: cache, dir: filepath.Join(cache, "images"), recipe: recipeID(), now: time.Now, assemble: assemble, held: map[string]*os.File{}}
}

// Close lets the images that were handed out be removed.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, f := range s.held {
		err = errors.Join(err, f.Close())
	}
	clear(s.held)
	return err
}

// Ensure returns the named image, which stays on disk until Close. It builds the
// default image if there is none, and builds again one that is outdated or
// damaged. A current image costs a few stats.
func (s *Store) Ensure(ctx context.Context, name string, progress Progress) (Image, error) {
	return s.ensure(ctx, name, false, progress)
}

// Verify is Ensure for an image under suspicion: it hashes every byte.
func (s *Store) Verify(ctx context.Context, name string, progress Progress) (Image, error) {
	progress.say("checking the guest image")
	return s.ensure(ctx, name, true, progress)
}

func (s *Store) ensure(ctx context.Context, name string, thorough bool, progress Progress) (Image, error) {
	name, err := checkName(name)
	if err != nil {
		return Image{}, err
	}
	b, m, err := s.open(ctx, name, thorough)
	if err == nil {
		return s.image(m), nil
	}
	if err := cmp.Or(ctx.Err(), needsPerson(name, b, err)); err != nil {
		return Image{}, err
	}
	return s.change(ctx, progress, func(progress Progress) (Image, error) {
		// Whoever held the lock may have done the work.
		b, m, err := s.open(ctx, name, thorough)
		if err == nil {
			return s.image(m), nil
		}
		progress.say("%v; building it takes a few minutes", err)
		return s.build(ctx, name, b.Spec, false, progress)
	})
}

// needsPerson returns the problem with its cure, or nil if a build would mend it.
func needsPerson(name string, b binding, problem error) error {
	switch {
	case errors.Is(problem, errForeign):
		// Two hosts that share a home would otherwise undo each other's builds.
		return fmt.Errorf("%w; give this host its own --cache, or replace the image with `cofferdam image build --name %s`", problem, name)
	case b.Imported:
		return fmt.Errorf("%w; import it again, or run `cofferdam image build --name %s`", problem, name)
	case b.Digest == "" && name != Default:
		return fmt.Errorf("%w; run `cofferdam image build --name %s`, or see `cofferdam image list`", problem, name)
	}
	return nil
}

// open holds the named image if it is sound and current. The binding comes back
// whenever it could be read.
func (s *Store) open(ctx context.Context, name string, thorough bool) (binding, manifest, error) {
	b, m, lock, err := s.inspect(ctx, name, thorough)
	if err != nil {
		return b, m, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.held[b.Digest]; earlier != nil {
		earlier.Close()
	}
	s.held[b.Digest] = lock
	return b, m, nil
}

// inspect is open, but leaves the lock on a usable image to the caller.
func (s *Store) inspect(ctx context.Context, name string, thorough bool) (b binding, m manifest, lock *os.File, err error) {
	b, err = s.readBinding(name)
	if errors.Is(err, fs.ErrNotExist) {
		return b, m, nil, fmt.Errorf("image %q %w", name, errMissing)
	}
	if err == nil {
		m, lock, err = s.load(ctx, b.Digest, thorough)
	}
	if err != nil {
		return b, m, nil, fmt.Errorf("image %q %w: %w", name, errDamaged, err)
	}
	if err := m.checkArch(); err != nil {
		lock.Close()
		return b, m, nil, fmt.Errorf("image %q %w", name, err)
	}
	if m.Recipe != s.recipe && !b.Imported {
		lock.Close()
		return b, m, nil, fmt.Errorf("image %q %w", name, errOutdated)
	}
	return b, m, lock, nil
}

// load checks an image's files, and returns a shared lock on them.
func (s *Store) load(ctx context.Context, digest string, thorough bool) (m manifest, _ *os.File, err error) {
	lock, err := os.Open(filepath.Join(s.imageDir(digest), manifestFile))
	if err != nil {
		return m, nil, err
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()
	if err := flock(lock, unix.LOCK_SH); err != nil {
		return m, nil, err
	}
	data, err := io.ReadAll(lock)
	if err != nil {
		return m, nil, err
	}
	if m, err = parseManifest(data); err != nil {
		return m, nil, err
	}
	if m.digest != digest {
		return m, nil, errors.New("its manifest does not match its digest")
	}
	return m, lock, m.check(ctx, s.imageDir(digest), thorough)
}

func (s *Store) imageDir(digest string) string { return filepath.Join(s.dir, "sha256", digest) }
func (s *Store) workDir() string               { return filepath.Join(s.dir, "work") }
func (s *Store) outDir() string                { return filepath.Join(s.workDir(), "out") }

func (s *Store) image(m manifest) Image {
	dir := s.imageDir(m.digest)
	img := Image{Digest: digestPrefix + m.digest, Kernel: filepath.Join(dir, kernelFile), Root: filepath.Join(dir, rootFile), InlineTails: m.Version == 1}
	for _, f := range m.Files {
		if strings.HasSuffix(f.Name, moduleSuffix) {
			img.Modules = append(img.Modules, filepath.Join(dir, f.Name))
		}
	}
	return img
}

// publish moves the sealed image in the work folder into place under a name.
// The caller holds the store's lock.
func (s *Store) publish(ctx context.Context, name string, m manifest, imported bool) (Image, error) {
	dir := s.imageDir(m.digest)
	if _, lock, err := s.load(ctx, m.digest, true); err == nil {
		lock.Close() // The same image is here already, and may be in use.
	} else if err := errors.Join(os.RemoveAll(dir), os.Rename(s.outDir(), dir), syncPath(filepath.Dir(dir))); err != nil {
		return Image{}, err
	}
	if err := s.writeBinding(name, binding{Version: bindingVersion, Digest: m.digest, Spec: m.Spec, Imported: imported}); err != nil {
		return Image{}, err
	}
	if _, _, err := s.open(ctx, name, false); err != nil {
		return Image{}, err
	}
	// What stays behind now is found by the next prune.
	_, _ = s.removeUnnamed()
	return s.image(m), nil
}
