package image

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// suite is Debian 13.
const suite = "trixie"

// recipeRevision is raised by any change to the scripts, or to the tree's
// finishing, after which images that exist should be built again.
const recipeRevision = 1

//go:embed recipe/*.sh
var scripts embed.FS

func basePackages() []string {
	return []string{
		"python3", "python-is-python3", "python3-pip", "python3-venv",
		"python3-numpy", "python3-pandas", "python3-matplotlib", "python3-requests", "python3-openpyxl",
		"nodejs", "npm",
		"ca-certificates", "curl", "git", "jq", "netbase", "tzdata",
		"file", "procps", "unzip", "zip",
		"poppler-utils", "poppler-data", "fonts-dejavu-core",
		"kmod", "xz-utils", "zstd", // kernel.sh needs these.
	}
}

// bootModules are what the agent needs to mount its disks and reach the host.
func bootModules() []string {
	return []string{"virtio_mmio", "virtio_blk", "crc32c_generic", "erofs", "ext4", "virtio_console", "vmw_vsock_virtio_transport"}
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
	add("apt", s.Apt...)
	add("pip", s.Pip...)
	add("npm", s.Npm...)
	return hidePasswords(strings.Join(parts, "; "))
}

func (s Spec) stock() bool { return s.String() == "" }

func (s Spec) check() error {
	for _, name := range slices.Concat(s.Apt, s.Pip, s.Npm) {
		if strings.TrimSpace(name) == "" || strings.HasPrefix(name, "-") {
			return fmt.Errorf("%q is not a package; give one name to each flag, like --pip scikit-learn", name)
		}
	}
	return nil
}
