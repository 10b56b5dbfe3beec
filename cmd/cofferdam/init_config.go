//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/assemble/preset"
	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/policy"
	"cofferdam/vmpool"
)

// outputFolder is one that a person will find, unless it is under a granted folder, where
// one call could plant files for the next. No tool can read the home.
func outputFolder(settings *config.Config, ownHome bool) string {
	home, err := filepath.EvalSymlinks(os.Getenv("HOME"))
	dir := filepath.Join(home, "cofferdam-out")
	granted := slices.ContainsFunc(settings.AllProfiles(), func(p policy.Profile) bool {
		return slices.ContainsFunc(slices.Concat(p.Roots, p.Write), func(root string) bool {
			root, _ = filepath.EvalSymlinks(root) // one that is missing grants nothing
			below, err := filepath.Rel(root, dir)
			return err == nil && filepath.IsLocal(below)
		})
	})
	if ownHome || err != nil || !filepath.IsAbs(home) || granted || unix.Access(home, unix.W_OK) != nil {
		return filepath.Join(settings.Places.State, "out")
	}
	return dir
}

// writeConfig never replaces a file that a person may have edited. Its notes are for that person.
func (c *initCommand) writeConfig(settings *config.Config, outputDir string) (notes []string, _ error) {
	file, named := settings.Places.File(), *cmp.Or(c.Driver, new(""))
	_, err := os.Lstat(file)
	missing := errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	if c.Preset == nil {
		if !missing {
			return nil, nil
		}
		return nil, atomicfile.Write(file, []byte(config.Starter(named, outputDir)), 0o600)
	}

	project := preset.Project{
		Driver: cmp.Or(named, settings.Driver), Roots: settings.Roots, Write: settings.Write, OutputDir: cmp.Or(settings.OutputDir, outputDir),
		SessionRoom: vmpool.SessionRoom, Free: freeSpace(settings.Places.Cache),
	}
	project.Mirror, notes = preset.User{Environ: os.Environ(), Root: "/"}.Mirror()
	text, err := project.Config()
	if err != nil {
		return nil, err
	}
	there, _ := os.ReadFile(file) // the settings came from it, if it is there
	switch string(there) {
	case text:
		return notes, nil
	case config.Starter("", settings.OutputDir), config.Starter(settings.Driver, settings.OutputDir):
		notes = append(notes, "The preset has replaced the config from an earlier init, which had not been edited.")
	default:
		if !missing {
			file = filepath.Join(filepath.Dir(file), "project.toml")
			notes = append(notes, fmt.Sprintf("The preset was NOT applied, since there is a config already. It is in %s: copy what you want, or move it over the config and run this again.", file))
		}
	}
	return notes, atomicfile.Write(file, []byte(text), 0o600)
}

// freeSpace is that of the disk on which dir is, or will be.
func freeSpace(dir string) units.Size {
	var disk unix.Statfs_t
	for unix.Statfs(dir, &disk) != nil && dir != "/" {
		dir = filepath.Dir(dir)
	}
	return units.Size(disk.Bavail) * units.Size(disk.Bsize)
}

// grantsOf describes what is in force, which need not be what a preset asked for.
func grantsOf(s *config.Config) string {
	var text strings.Builder
	row := func(label string, values ...string) {
		values = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })
		fmt.Fprintf(&text, "  %-10s %s\n", label, cmp.Or(strings.Join(values, ", "), "none"))
	}
	row("read", slices.Concat(s.Write, s.Roots)...)
	approval := "with your yes to each change"
	if s.Writes == policy.WritesAllow {
		approval = "without asking you"
	}
	if len(s.Write) > 0 {
		row("change", append(slices.Clone(s.Write), approval)...)
	}
	hosts := slices.Clone(s.AllowHost)
	for _, rule := range s.Hosts {
		hosts = append(hosts, rule.Pattern)
	}
	row("hosts", hosts...)
	row("packages", s.Mirror.NPM, s.Mirror.Pip, s.Mirror.Go, s.Mirror.Cargo)
	if len(s.Mirror.Downloads) > 0 {
		row("", s.Mirror.Downloads...)
	}
	if s.Mirror.Code != nil && !*s.Mirror.Code {
		row("", "for install only; code cannot reach them")
	}
	row("sessions", fmt.Sprint(s.Sessions))
	row("time", fmt.Sprintf("%v for a call, or up to %v if it asks", s.Timeout, s.MaxTimeout))
	if s.MaxJob > 0 {
		row("jobs", fmt.Sprintf("up to %v in the background", s.MaxJob))
	}
	row("each box", fmt.Sprintf("%v of memory, %v of disk, %d processes", s.Memory, s.Limits.Disk, s.Limits.Processes))
	return text.String()
}
