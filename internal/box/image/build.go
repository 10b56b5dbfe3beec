package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/arch"
)

// Build makes a new image and gives it the name. With fresh set it starts from
// today's Debian packages; otherwise from the stock image, if that is at hand.
func (s *Store) Build(ctx context.Context, name string, spec Spec, fresh bool, progress Progress) (Image, error) {
	name, err := checkName(name)
	if err != nil {
		return Image{}, err
	}
	if err := spec.check(); err != nil {
		return Image{}, err
	}
	return s.change(ctx, progress, func(progress Progress) (Image, error) {
		return s.build(ctx, name, spec, fresh, progress)
	})
}

func (s *Store) build(ctx context.Context, name string, spec Spec, fresh bool, progress Progress) (Image, error) {
	job := builder{work: s.workDir(), out: s.outDir(), spec: spec, registries: s.Registries, progress: progress}
	if !fresh {
		job.stock = s.findStock(ctx)
	}
	contents, err := s.assemble(ctx, job)
	if err != nil {
		if ctx.Err() != nil {
			return Image{}, ctx.Err()
		}
		return Image{}, fmt.Errorf("building image %q: %w", name, err)
	}
	progress.say("computing the image's digest")
	m, err := writeManifest(ctx, s.outDir(), manifest{Arch: arch.Guest().Name, Recipe: s.recipe, Spec: spec, Contents: contents, Built: s.now()})
	if err != nil {
		return Image{}, fmt.Errorf("building image %q: %w", name, err)
	}
	return s.publish(ctx, name, m, false)
}

// findStock returns a sound image of this recipe with nothing added, or nil.
// The store's lock keeps it from being removed.
func (s *Store) findStock(ctx context.Context) *Image {
	names, _ := s.names()
	for _, name := range names {
		if b, err := s.readBinding(name); err != nil || !b.Spec.stock() {
			continue
		}
		if _, m, lock, err := s.inspect(ctx, name, true); err == nil {
			lock.Close()
			if m.Recipe == s.recipe {
				img := s.image(m)
				return &img
			}
		}
	}
	return nil
}

// A builder writes the files of one image.
type builder struct {
	work, out  string
	spec       Spec
	registries Registries
	// stock, if not nil, saves installing Debian again.
	stock    *Image
	progress Progress
}

func assemble(ctx context.Context, b builder) (Contents, error) {
	if err := checkHost(b.work, b.stock == nil); err != nil {
		return Contents{}, err
	}
	j, err := newJail(ctx, b.work, b.progress)
	if err == nil {
		err = b.run(ctx, j)
	}
	if err != nil {
		// Tools report a full disk in many ways, some of them misleading.
		const nearlyFull = 64 * units.MiB
		return Contents{}, errors.Join(checkSpace(b.work, nearlyFull), err)
	}
	return takeInventory(j.tree)
}

func (b builder) run(ctx context.Context, j *jail) (err error) {
	if b.spec.From != "" {
		err = b.startFromOCI(ctx, j)
	} else {
		err = b.startFromStock(ctx, j)
	}
	if err != nil {
		return err
	}
	if packages := b.spec.debianPackages(); len(packages) > 0 {
		err = j.inTree(ctx, "adding packages with apt", "apt.sh", packages...)
	}
	if err == nil && len(b.spec.Pip) > 0 {
		err = j.install(ctx, b.registries, "pip", b.spec.Pip)
	}
	if err == nil && len(b.spec.Npm) > 0 {
		err = j.install(ctx, b.registries, "npm", b.spec.Npm)
	}
	if err != nil {
		return err
	}
	if j.hasShell() {
		// It imports what was added.
		if err := j.inTreeWith(ctx, "filling caches", nil, "warm.sh", nil); err != nil {
			return err
		}
	}
	if err := finishTree(j.tree); err != nil {
		return err
	}
	// Extended inodes keep each file's time, by which Python judges its .pyc.
	// gVisor cannot map a file whose end is stored in its inode.
	pack := []string{"mkfs.erofs", "--all-root", "-x-1", "-d2", "-Eforce-inode-extended,noinline_data"}
	// A block would be one of the host's pages, and the guest reads none larger
	// than its own. Before erofs-utils 1.7 there is no such option.
	if os.Getpagesize() != 4096 {
		pack = append(pack, "-b4096")
	}
	return j.onHost(ctx, "packing the file system", append(pack, filepath.Join(jailOut, rootFile), jailTree)...)
}

func (b builder) startFromStock(ctx context.Context, j *jail) error {
	if b.stock == nil {
		return installDebian(ctx, j)
	}
	if err := b.copyKernels(); err != nil {
		return err
	}
	return j.unpackErofs(ctx, b.stock.Root)
}

// startFromOCI takes only the kernels from Debian.
func (b builder) startFromOCI(ctx context.Context, j *jail) error {
	// The OCI image comes first, so that a wrong name costs no wait.
	foreign := filepath.Join(b.work, "foreign")
	if err := os.Mkdir(foreign, 0o755); err != nil {
		return err
	}
	if err := unpackOCI(ctx, b.spec.From, foreign, filepath.Join(b.work, "layout"), b.progress); err != nil {
		return fmt.Errorf("%s: %w", b.spec.From, err)
	}
	var err error
	if b.stock == nil {
		err = installDebian(ctx, j)
	} else {
		err = b.copyKernels()
	}
	j.tree, j.foreign = foreign, true
	return err
}

func (b builder) copyKernels() error {
	for _, path := range append([]string{b.stock.Kernel}, b.stock.Modules...) {
		if err := copyFile(filepath.Join(b.out, filepath.Base(path)), path); err != nil {
			return err
		}
	}
	return nil
}

func installDebian(ctx context.Context, j *jail) error {
	if err := j.onHost(ctx, "fetching Debian's base system", "sh", filepath.Join(jailInputs, "bootstrap.sh"), suite, debianKeyring, arch.Guest().Name); err != nil {
		return err
	}
	if err := j.inTree(ctx, "installing Debian's base system", "base.sh"); err != nil {
		return err
	}
	if err := j.inTree(ctx, "adding Python, Node and tools", "apt.sh", basePackages()...); err != nil {
		return err
	}
	return j.inTree(ctx, "fetching the kernels", "kernel.sh", bootModules()...)
}

func copyFile(to, from string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = dst.ReadFrom(src)
	return errors.Join(err, dst.Close())
}
