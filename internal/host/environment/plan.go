// Package environment makes and keeps a project's installed dependencies. An
// environment is a function of its Plan: one box builds it from manifests alone, and
// later boxes mount it read-only.
//
// It trusts nothing that a box has made, and never parses it. Of a project's files it
// reads only the lines by which one requirements file names another.
package environment

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"cofferdam/internal/wire"
)

// A Manager is a package manager.
type Manager string

// The managers. Pip also installs from uv.lock.
const (
	NPM   Manager = "npm"
	PNPM  Manager = "pnpm"
	Pip   Manager = "pip"
	Go    Manager = "go"
	Cargo Manager = "cargo"
)

// A Project is one thing to install: what the manifests in a folder name, or else one package.
type Project struct {
	Manager Manager `json:"manager"`
	// Dir is a path in the box, and untrusted text.
	Dir     string `json:"dir,omitempty"`
	Package string `json:"package,omitempty"`
}

// A Plan is all that the box which builds an environment is given.
type Plan struct {
	Projects []Project `json:"projects"`
	// Files are the manifests and lockfiles, by their paths in the box.
	Files map[string][]byte `json:"-"`
	// Offline says that the boxes which use the environment cannot reach the mirror.
	Offline bool `json:"offline"`
}

// Package is the plan for one package of NPM or Pip, written as that takes it. Its
// commands will be on the search path.
func Package(m Manager, spec string) Plan {
	return Plan{Projects: []Project{{Manager: m, Package: spec}}}
}

// Key names the environment that the plan gives in that setting, which is anything
// else that bears on it.
func (p Plan) Key(setting ...any) string {
	sum := sha256.New()
	text, _ := json.Marshal([]any{storeVersion, p, setting}) // they are plain values
	_, _ = sum.Write(text)
	for name, content := range p.inputs() {
		_, _ = fmt.Fprintf(sum, "%q %d\n", name, len(content))
		_, _ = sum.Write(content)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

// Managers lists those that the plan uses, each once.
func (p Plan) Managers() (managers []Manager) {
	for _, project := range p.Projects {
		if !slices.Contains(managers, project.Manager) {
			managers = append(managers, project.Manager)
		}
	}
	return managers
}

// Mounts lists where the environment's folders go in a box. It has each at the same
// path below its own top, unless the installers left nothing there.
func (p Plan) Mounts() (mounts []wire.Mount) {
	const home, work = "/home/user/", "/work/"
	var places []string
	for _, project := range p.Projects {
		e := project.Manager.ecosystem()
		for _, name := range e.inHome {
			places = append(places, home+name)
		}
		if e.folder != "" && project.Dir != "" {
			places = append(places, path.Join(work, project.Dir, e.folder))
		}
	}
	for name := range p.Files {
		if path.Base(name) == "package.json" { // a workspace's member may have its own
			places = append(places, path.Join(work, path.Dir(name), "node_modules"))
		}
	}
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		mounts = append(mounts, wire.Mount{From: place[1:], To: place})
	}
	return mounts
}

// Covers reports whether the environment takes the place of a path in the box.
func (p Plan) Covers(name string) bool {
	return slices.ContainsFunc(p.Projects, func(project Project) bool {
		own := project.Manager.ecosystem().folder
		return own != "" && project.Dir != "" && within(name, path.Join(project.Dir, own))
	})
}
