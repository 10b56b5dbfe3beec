//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"cofferdam/internal/assemble/app"
	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/units"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/environment"
	"cofferdam/vmpool"
)

type imageCommand struct {
	Build  imageBuild  `cmd:"" help:"Build a guest image and its snapshot, unless they are current."`
	List   imageList   `cmd:"" help:"List the images, and the environments that install has built."`
	Export imageExport `cmd:"" help:"Write an image to a file, for a host with no network."`
	Import imageImport `cmd:"" help:"Check and store an exported image."`
	Prune  imagePrune  `cmd:"" help:"Remove the snapshots, environments and replaced images that no server is using."`
}

type imageBuild struct {
	Name   string   `default:"default" placeholder:"NAME" help:"The name by which --image or a profile chooses it. The default is the image that is used otherwise."`
	From   string   `placeholder:"IMAGE" help:"Start from an OCI image: a reference to a registry, an archive or a layout folder."`
	With   []string `placeholder:"PART" help:"Add go or rust, a toolchain; or browser, with which fetch_url can render pages. Repeatable."`
	Apt    []string `placeholder:"PACKAGE" help:"A Debian package to add. Repeatable."`
	Pip    []string `sep:"none" placeholder:"PACKAGE" help:"A Python package to add. Repeatable."`
	Npm    []string `sep:"none" placeholder:"PACKAGE" help:"An npm package to add. Repeatable."`
	Force  bool     `help:"Build it again from today's packages, even if it is current."`
	Driver string   `env:"COFFERDAM_DRIVER" placeholder:"NAME" help:"The driver to make the snapshot for, if not the one in the config."`
}

func (imageBuild) Help() string {
	return `--from, --with, --apt, --pip and --npm together replace what the image had added before. Without them it keeps that.

Examples:

  cofferdam image build
  cofferdam image build --with browser
  cofferdam image build --name science --apt graphviz --pip polars --npm d3-array
  cofferdam image build --name team --from ./team-image.tar`
}

func (c *imageBuild) Run(ctx context.Context, places config.Places) error {
	// A fault in the config should not show only after minutes of building.
	settings, err := config.Load(places, config.Flags{Driver: c.Driver})
	if err != nil {
		return err
	}
	from, err := ociSource(c.From)
	if err != nil {
		return err
	}
	store := image.NewStore(places.Cache)
	defer store.Close()
	store.Registries = app.Registries(settings)

	spec := image.Spec{From: from, With: c.With, Apt: c.Apt, Pip: c.Pip, Npm: c.Npm}
	var isolation string
	err = withProgress(func(progress func(string)) (err error) {
		old := store.Describe(ctx, c.Name)
		switch {
		case spec.String() != "":
			_, err = store.Build(ctx, c.Name, spec, c.Force, progress)
		case c.Force || old.Problem != nil && !old.Buildable:
			_, err = store.Build(ctx, c.Name, old.Spec, c.Force, progress)
		}
		if err == nil {
			isolation, err = prepareBoxes(ctx, settings, c.Name, progress)
		}
		return err
	})
	if err == nil {
		fmt.Printf("Image %s is ready for the %s driver: %s\n", c.Name, isolation, store.Describe(ctx, c.Name).Digest)
	}
	return err
}

// ociSource makes a file's path absolute, which is how a Spec tells it from a reference.
func ociSource(from string) (string, error) {
	_, err := os.Stat(from)
	if err == nil {
		return filepath.Abs(from)
	}
	// A mistyped file name should not be sent to a registry.
	if strings.HasPrefix(from, ".") || strings.HasPrefix(from, "/") || strings.Contains(filepath.Base(from), ".tar") {
		return "", fmt.Errorf("--from: %w", err)
	}
	return strings.TrimPrefix(from, "docker://"), nil
}

// prepareBoxes does the slow part of a first call now: the named image, if it
// needs building, and its snapshot.
func prepareBoxes(ctx context.Context, settings *config.Config, name string, progress func(string)) (isolation string, err error) {
	pool, err := app.PoolConfig(settings, slog.New(slog.DiscardHandler))
	if err != nil {
		return "", err
	}
	pool.Default.Image, pool.Progress = name, progress
	return vmpool.Prepare(ctx, pool)
}

type imageList struct{}

func (imageList) Run(ctx context.Context, places config.Places) error {
	images, err := image.NewStore(places.Cache).List(ctx)
	if err != nil {
		return err
	}
	if len(images) == 0 {
		fmt.Fprintln(os.Stderr, "There are no images yet; `cofferdam image build` makes the default one.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tDIGEST\tSIZE\tBUILT\tNOTES")
	for _, info := range images {
		built, notes := "-", cmp.Or(info.Spec.String(), "stock")
		if !info.Built.IsZero() {
			built = info.Built.Format(time.DateOnly)
		}
		if info.Imported {
			notes += "; imported"
		}
		if info.Problem != nil {
			notes += "; " + info.Problem.Error()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", info.Name, cmp.Or(info.Digest, "-"), info.Size, built, notes)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return listEnvironments(environment.NewStore(places.Cache, time.Now).List())
}

func listEnvironments(environments []environment.Info) error {
	if len(environments) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nENVIRONMENT\tSIZE\tUSED\tFOR")
	for _, info := range environments {
		var projects []string
		for _, p := range info.Projects {
			projects = append(projects, fmt.Sprintf("%s %q", p.Manager, cmp.Or(p.Package, p.Dir)))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", info.Key, info.Size, info.Used.Format(time.DateOnly), strings.Join(projects, ", "))
	}
	return table.Flush()
}

type imageExport struct {
	File string `arg:"" help:"The file to write, or - for standard output."`
	Name string `default:"default" placeholder:"NAME" help:"The image, if not the default one."`
}

func (imageExport) Help() string {
	return `It prints the image's digest, for "image import --digest" to check.

Example:

  cofferdam image export default.tar.zst`
}

func (c *imageExport) Run(ctx context.Context, places config.Places) error {
	var digest string
	export := func(w io.Writer) error {
		return withProgress(func(progress func(string)) (err error) {
			digest, err = image.NewStore(places.Cache).Export(ctx, c.Name, w, progress)
			return err
		})
	}
	var err error
	report := os.Stdout
	switch {
	case c.File != "-":
		err = atomicfile.Stream(c.File, 0o644, export)
	case term.IsTerminal(int(os.Stdout.Fd())):
		err = errors.New("an archive is not for a terminal; name a file, or pipe it")
	default:
		err, report = export(os.Stdout), os.Stderr
	}
	if err == nil {
		fmt.Fprintln(report, digest)
	}
	return err
}

type imageImport struct {
	File   string `arg:"" help:"The file that export wrote, or - for standard input."`
	Name   string `placeholder:"NAME" help:"The name to store it under, if not the one it was exported under."`
	Digest string `placeholder:"sha256:HEX" help:"Refuse any image but this one."`
}

func (imageImport) Help() string {
	return `Damage is always detected. Only --digest detects an archive that was replaced.

Example:

  cofferdam image import default.tar.zst --digest sha256:HEX`
}

func (c *imageImport) Run(ctx context.Context, places config.Places) (err error) {
	archive := os.Stdin
	if c.File != "-" {
		if archive, err = os.Open(c.File); err != nil {
			return err
		}
		defer archive.Close()
	}
	store := image.NewStore(places.Cache)
	defer store.Close()
	var name string
	var img image.Image
	err = withProgress(func(progress func(string)) (err error) {
		name, img, err = store.Import(ctx, archive, c.Name, c.Digest, progress)
		return err
	})
	if err == nil {
		fmt.Printf("Imported %s: %s\n", name, img.Digest)
	}
	return err
}

type imagePrune struct {
	Names []string `arg:"" optional:"" name:"name" help:"Images to remove as well."`
}

func (imagePrune) Help() string {
	return `A snapshot or an environment is made again when it is next needed.

Examples:

  cofferdam image prune
  cofferdam image prune science`
}

func (c *imagePrune) Run(ctx context.Context, places config.Places) error {
	var pruned image.Pruned
	err := withProgress(func(progress func(string)) (err error) {
		pruned, err = image.NewStore(places.Cache).Prune(ctx, c.Names, progress)
		return err
	})
	if err != nil {
		return err
	}
	environments, err := environment.NewStore(places.Cache, time.Now).Prune()
	fmt.Printf("Freed %s. Images and snapshots removed: %d; kept for running servers: %d.\n", units.Size(pruned.Bytes+environments.Bytes), pruned.Removed, pruned.InUse)
	if environments.Removed+environments.InUse > 0 {
		fmt.Printf("Environments removed: %d; kept for calls under way: %d.\n", environments.Removed, environments.InUse)
	}
	return err
}
