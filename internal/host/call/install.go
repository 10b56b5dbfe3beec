package call

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/environment"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
)

// maxBuildsForCall is how often one call follows lockfiles that change while it builds.
const maxBuildsForCall = 3

// install finds or builds the environment of a selection, and returns the selection to
// bring in with it: a build takes long enough for the host's files to change.
func (s *staged) install(ctx context.Context, f Files, p Program, given *workspace.Workspace, selection *roots.Selection) (*roots.Selection, error) {
	c, built := s.call, false
	box, err := c.image(ctx)
	if err != nil {
		return nil, err
	}
	for range maxBuildsForCall {
		plan, skipped, err := f.plan(ctx, selection, box)
		if err != nil {
			return nil, err
		}
		if len(plan.Projects) == 0 {
			return nil, nothingToInstall(skipped)
		}
		if s.environment, err = c.environment(ctx, plan); err != nil {
			return nil, err
		}
		if built = built || s.environment.Built; !s.environment.Built {
			if !given.Cover(s.environment.Key, plan.Covers, selection) {
				return nil, reply.Refuse(reply.Invalid, "Nothing was run: this session has the dependencies of other lockfiles, and cannot change them. "+
					"The new ones are ready for another session. To go on in this one with the old ones, leave out install.")
			}
			c.record.Environment.Built = built
			c.remarks = append(c.remarks, skippedLines(skipped)...)
			if built {
				c.remark("Installed the dependencies, which are kept for later calls. The project's own scripts, such as prepare and postinstall, were not run.")
			}
			return selection, nil
		}
		if selection, err = f.choose(ctx, p, given); err != nil {
			return nil, err
		}
	}
	return nil, reply.Refuse(reply.Error, "The manifests kept changing on the host while their dependencies were installed. Nothing was run; try again.")
}

// plan reads the manifests and lockfiles of a selection.
func (f Files) plan(ctx context.Context, selection *roots.Selection, box image.Info) (environment.Plan, []environment.Skip, error) {
	c, items := f.call, map[string]*roots.Item{}
	files := environment.Files{Read: func(name string, most int64) ([]byte, error) {
		if items[name].Size > most {
			return nil, environment.TooMuchError{}
		}
		if err := f.reads(ctx, items[name].HostPath); err != nil {
			return nil, err
		}
		return selection.Read(items[name], most)
	}}
	for _, it := range selection.Items {
		if it.Kind == wire.Regular {
			items[it.Path], files.Paths = it, append(files.Paths, it.Path)
		}
	}
	for _, it := range selection.Named {
		if it.Kind != wire.Folder {
			it.Path = path.Dir(it.Path)
		}
		files.Named = append(files.Named, it.Path)
	}
	plan, skipped, err := environment.Find(files, func(m environment.Manager) string { return c.lacks(m, box) })
	if errors.As(err, new(environment.TooMuchError)) {
		err = reply.Refuse(reply.Limit, "Nothing was run: %s.", reply.Own(err.Error()))
	}
	if err == nil && len(plan.Projects) > 0 && seam.Off("install-source") {
		for _, name := range files.Paths {
			plan.Files[name], _ = selection.Read(items[name], items[name].Size)
		}
	}
	return plan, skipped, err
}

// indexFor returns a manager's key in [mirror], and its URL there.
func indexFor(m environment.Manager, mirror egress.Mirror) (key, url string) {
	switch m {
	case environment.Pip:
		return "pip", mirror.Pip
	case environment.Go:
		return "go", mirror.Go
	case environment.Cargo:
		return "cargo", mirror.Cargo
	case environment.NPM, environment.PNPM:
	}
	return "npm", mirror.NPM
}

// lacks says why this caller's boxes cannot install with a manager, if they cannot.
func (c *call) lacks(m environment.Manager, box image.Info) string {
	switch key, url := indexFor(m, c.grant.Network().Mirror()); {
	case url == "":
		return "there is no mirror for it; the operator can set " + c.grant.Setting("mirror."+key)
	case m == environment.Go && !box.Contents.Has("go"):
		return "the image has no Go; the operator can add it with cofferdam image build --with go"
	case m == environment.Cargo && !box.Contents.Has("cargo"):
		return "the image has no Rust; the operator can add it with cofferdam image build --with rust"
	}
	return ""
}

func nothingToInstall(skipped []environment.Skip) error {
	if len(skipped) == 0 {
		return reply.Refuse(reply.Invalid, "Nothing was run: install found no package.json, requirements.txt, pyproject.toml, go.mod or Cargo.toml among files. Name the project's folder there.")
	}
	r := reply.Refuse(reply.Invalid, "Nothing was run, since nothing could be installed.")
	r.Lines = append(r.Lines, skippedLines(skipped)...)
	return r
}

// skippedLines has one line for each reason.
func skippedLines(skipped []environment.Skip) (lines []reply.Line) {
	const named = 8
	for len(skipped) > 0 {
		why, values := skipped[0].Why, []any{}
		skipped = slices.DeleteFunc(skipped, func(each environment.Skip) bool {
			if each.Why == why {
				values = append(values, each.Path)
			}
			return each.Why == why
		})
		if more := len(values) - named; more > 0 {
			values = append(values[:named], reply.Ownf("and %d more", more))
		}
		lines = append(lines, reply.Linef("Not installed from %s"+strings.Repeat(", %s", len(values)-1)+": %s.", append(values, reply.Sentence(why))...))
	}
	return lines
}

// hostVenvs names the virtual environments that a selection has, or has left out for their size.
func hostVenvs(selection *roots.Selection) (folders []string) {
	for _, it := range selection.Items {
		if path.Base(it.Path) == "pyvenv.cfg" {
			folders = append(folders, path.Dir(it.Path))
		}
	}
	for _, name := range selection.Omitted.Ignored {
		if base := path.Base(name); base == ".venv" || base == "venv" {
			folders = append(folders, name)
		}
	}
	return folders
}
