package image

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// suite is Debian 13.
const suite = "trixie"

// recipeRevision is raised by any change to the scripts, or to the tree's
// finishing, after which images that exist should be built again.
const recipeRevision = 3

//go:embed recipe/*.sh recipe/*.py recipe/*.js
var scripts embed.FS

func basePackages() []string {
	return []string{
		"python3", "python-is-python3", "python3-pip", "python3-venv", "python3-setuptools", "python3-dev", "python3-pytest",
		// The serial build starts no threads, and a box has one CPU's share.
		"libopenblas0-serial",
		"python3-numpy", "python3-pandas", "python3-matplotlib", "python3-seaborn", "python3-sklearn", "python3-statsmodels",
		"python3-requests", "python3-bs4", "python3-jinja2", "python3-yaml", "python3-tabulate",
		"python3-openpyxl", "python3-xlsxwriter", "python3-xlrd", "python3-docx", "python3-reportlab", "python3-pypdf", "python3-cryptography",
		"nodejs", "npm", "esbuild",
		"gcc", "g++", "libc6-dev", "make", "patch", "pkgconf",
		"postgresql-client", "python3-psycopg", "python3-psycopg2", "python3-sqlalchemy",
		"ca-certificates", "curl", "git", "git-lfs", "jq", "ripgrep", "sqlite3", "netbase", "tzdata", "tzdata-legacy",
		"file", "less", "procps", "unzip", "zip", "libarchive-tools",
		"poppler-utils", "poppler-data", "catdoc", "wv", "pandoc",
		"python3-arabic-reshaper", "python3-bidi", // matplotlib neither joins nor orders right-to-left text.
		"fontconfig", "fonts-dejavu-core", "fonts-noto-core", "fonts-wqy-microhei", "fonts-symbola",
		"erofs-utils",              // A box packs the environment that it has built.
		"kmod", "xz-utils", "zstd", // kernel.sh needs these.
	}
}

// bootModules are what the agent needs to mount its disks and reach the host.
func bootModules() []string {
	return []string{"virtio_mmio", "virtio_blk", "crc32c_generic", "erofs", "ext4", "overlay", "virtio_console", "vmw_vsock_virtio_transport"}
}

// recipeID changes when the default image would.
func recipeID() string {
	sum := sha256.Sum256(fmt.Append(nil, recipeRevision, suite, basePackages(), bootModules()))
	return fmt.Sprintf("%x", sum[:8])
}

// A Spec says how an image differs from the stock one.
type Spec struct {
	// From is an OCI image to take the root file system from: the absolute path
	// of an archive or a layout folder, or a reference to a registry.
	From string `json:"from,omitempty"`
	// With names optional parts of the recipe. They are "browser", "go" and "rust".
	With []string `json:"with,omitempty"`
	// Apt, Pip and Npm are packages to add, written as each installer takes them.
	Apt []string `json:"apt,omitempty"`
	Pip []string `json:"pip,omitempty"`
	Npm []string `json:"npm,omitempty"`
}

// String is one line for people and models, and empty for the stock image. It
// leaves out the host's folders and the passwords in URLs.
func (s Spec) String() string {
	var parts []string
	add := func(label string, values ...string) {
		if joined := strings.Join(values, " "); joined != "" {
			parts = append(parts, label+" "+joined)
		}
	}
	if filepath.IsAbs(s.From) {
		s.From = filepath.Base(s.From)
	}
	add("from", s.From)
	add("with", s.With...)
	add("apt", s.Apt...)
	add("pip", s.Pip...)
	add("npm", s.Npm...)
	return hidePasswords(strings.Join(parts, "; "))
}

func (s Spec) stock() bool { return s.String() == "" }

// A part is an optional piece of the recipe: Debian's packages, and the well-known
// commands that they bring.
type part struct{ packages, commands []string }

func parts() map[string]part {
	return map[string]part{
		"browser": {[]string{Browser}, []string{Browser}},
		"go":      {[]string{"golang-go"}, []string{"go"}},
		// Most crates that speak TLS link the system's OpenSSL.
		"rust": {[]string{"cargo", "rustfmt", "rust-clippy", "libssl-dev"}, []string{"cargo"}},
	}
}

func partNames() []string { return slices.Sorted(maps.Keys(parts())) }

func (s Spec) debianPackages() (packages []string) {
	for _, name := range s.With {
		packages = append(packages, parts()[name].packages...)
	}
	return append(packages, s.Apt...)
}

func (s Spec) check() error {
	for _, name := range s.With {
		if !slices.Contains(partNames(), name) {
			return fmt.Errorf("an image cannot be built with %q; --with takes %s, and --apt any Debian package", name, strings.Join(partNames(), ", "))
		}
	}
	for _, name := range slices.Concat(s.Apt, s.Pip, s.Npm) {
		if strings.TrimSpace(name) == "" || strings.HasPrefix(name, "-") {
			return fmt.Errorf("%q is not a package; give one name to each flag, like --pip polars", name)
		}
	}
	return nil
}
