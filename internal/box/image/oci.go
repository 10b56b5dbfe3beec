package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"cofferdam/internal/box/arch"
)

func guestPlatform() v1.Platform { return v1.Platform{OS: "linux", Architecture: arch.Guest().Name} }

// unpackOCI writes the file system of the image that from names into the folder
// tree. scratch is a path that it may use.
func unpackOCI(ctx context.Context, from, tree, scratch string, progress Progress) error {
	progress.say("opening %s", from)
	img, err := openOCI(ctx, from, scratch)
	if err != nil {
		return err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return err
	}
	if p := config.Platform(); p != nil && p.Architecture != "" && !p.Satisfies(guestPlatform()) {
		return fmt.Errorf("it is for %s, and guests are %s", p, guestPlatform())
	}
	layers, err := img.Layers()
	if err != nil {
		return err
	}
	if len(layers) != len(config.RootFS.DiffIDs) {
		return errors.New("its config does not list its layers")
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	for i, layer := range layers {
		progress.say("unpacking layer %d of %d", i+1, len(layers))
		if err := unpackLayer(ctx, root, layer, config.RootFS.DiffIDs[i]); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return nil
}

// unpackLayer checks the digest itself: the library does so only for registries.
func unpackLayer(ctx context.Context, root *os.Root, layer v1.Layer, want v1.Hash) error {
	stream, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()
	hash, err := v1.Hasher(want.Algorithm)
	if err != nil {
		return err
	}
	hashed := io.TeeReader(contextReader{ctx, stream}, hash)
	if err := applyLayer(root, hashed); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, hashed); err != nil {
		return err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != want.Hex {
		return errors.New("it does not match its digest")
	}
	return nil
}

func openOCI(ctx context.Context, from, scratch string) (v1.Image, error) {
	if !filepath.IsAbs(from) {
		return pull(ctx, from)
	}
	info, err := os.Stat(from)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return openLayout(from)
	}
	// `docker save` writes a manifest.json, and other tools a layout in a tar.
	if img, err := tarball.Image(func() (io.ReadCloser, error) { return openCompressed(from) }, nil); err == nil {
		return img, nil
	}
	if err := unpackArchive(ctx, from, scratch); err != nil {
		return nil, fmt.Errorf("it is not an archive from `docker save` or `podman save`: %w", err)
	}
	return openLayout(scratch)
}

func pull(ctx context.Context, from string) (v1.Image, error) {
	ref, err := name.ParseReference(from)
	if err != nil {
		return nil, errors.New("it is neither a file nor a reference like registry.example/team/image:tag")
	}
	img, err := remote.Image(ref, remote.WithContext(ctx), remote.WithPlatform(guestPlatform()), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("%w; check the name, or run `docker login` or `podman login`", err)
	}
	return img, err
}

func unpackArchive(ctx context.Context, archive, dir string) error {
	stream, err := openCompressed(archive)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return copyRegularFiles(root, contextReader{ctx, stream})
}

func openLayout(dir string) (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, errors.New("it has neither an index.json nor a manifest.json with one image; make it with `docker save` or `podman save`")
	}
	images, err := guestImages(index, 0)
	if err != nil {
		return nil, err
	}
	if len(images) == 1 {
		for _, img := range images {
			return img, nil
		}
	}
	return nil, fmt.Errorf("it holds %d images for %s; save exactly one", len(images), guestPlatform())
}

// guestImages returns the images under an index that could run in a guest. Two
// tags of one image count once.
func guestImages(index v1.ImageIndex, depth int) (map[v1.Hash]v1.Image, error) {
	const maxDepth = 3 // The library does not check digests here, so an index can list itself.
	listing, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	found := map[v1.Hash]v1.Image{}
	for _, entry := range listing.Manifests {
		switch {
		case entry.Platform != nil && !entry.Platform.Satisfies(guestPlatform()):
		case entry.MediaType.IsImage():
			if found[entry.Digest], err = index.Image(entry.Digest); err != nil {
				return nil, err
			}
		case entry.MediaType.IsIndex() && depth < maxDepth:
			child, err := index.ImageIndex(entry.Digest)
			if err != nil {
				return nil, err
			}
			images, err := guestImages(child, depth+1)
			if err != nil {
				return nil, err
			}
			maps.Copy(found, images)
		}
	}
	return found, nil
}
