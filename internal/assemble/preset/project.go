// Package preset writes a config that fits one person's work on a project. It trusts
// that person's own settings for package managers, and never a project's, which code
// can change. It copies no credential from them.
package preset

import (
	"cmp"
	_ "embed"
	"strings"
	"text/template"

	"github.com/pelletier/go-toml/v2"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress"
)

//go:embed project.toml.tmpl
var project string

// A Project is what differs from one host's preset to another's.
type Project struct {
	Driver       string
	Roots, Write []string
	OutputDir    string
	Mirror       egress.Mirror
	// SessionRoom is vmpool's, and Free the room on the disk that boxes write to.
	SessionRoom func(driver string, n int) (memory int64, withDisk bool)
	Free        units.Size
}

// Config returns the file's text.
func (p Project) Config() (string, error) {
	page, err := template.New("project").Funcs(template.FuncMap{"set": set}).Parse(project)
	if err != nil {
		return "", err
	}
	p.Driver = cmp.Or(p.Driver, "auto")
	// One session in which a build fits is worth more than two in which it does not.
	fitted := p.share(2)
	if fitted.Memory < 2*units.GiB {
		fitted = p.share(1)
	}
	var text strings.Builder
	err = page.Execute(&text, struct {
		Project
		share
	}{p, fitted})
	return text.String(), err
}

// A share is what each of some sessions gets of the host.
type share struct {
	Sessions     int
	Memory, Disk units.Size
}

func (p Project) share(sessions int) share {
	room, withDisk := p.SessionRoom(p.Driver, sessions)
	memory, disk := units.Size(room), p.Free/4
	if withDisk {
		disk = memory / 2
		memory -= disk
	}
	return share{sessions, rounded(memory, 4*units.GiB), rounded(disk, 8*units.GiB)}
}

// rounded keeps to coarse steps, which print exactly and do not change with every file saved.
func rounded(size, most units.Size) units.Size {
	const step = 512 * units.MiB
	return min(max(size/step*step, step/2), most)
}

// set is a line of TOML.
func set(key string, value any) (string, error) {
	line, err := toml.Marshal(map[string]any{key: value})
	return strings.TrimSpace(string(line)), err
}
