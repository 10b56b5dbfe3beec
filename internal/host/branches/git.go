// Package branches brings the commits that code made into a repository of the host's,
// as one branch. It trusts the host's git, but only in a jail, and package roots for
// what may be changed. It trusts nothing in a bundle, and does not obey the
// repository's config or hooks.
//
// It takes the steps of a fetch one by one, since `git fetch` needs a shell and,
// before version 2.46, checks none of a bundle's objects.
//
// It does not cover what a branch's code does once a person runs it.
package branches

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/jail"
)

const (
	// patience bounds one git command, of which the slowest may walk the whole history.
	patience = 2 * time.Minute
	// maxOutput bounds what one prints, and so the files and diffs of all the commits.
	maxOutput = 96 << 20
	maxMemory = 1 << 30
)

// A RefusalError says why a branch was not changed. Its text is for the caller.
type RefusalError struct {
	// Rule is set if a guard refused. Format has a %s for each of Values, which are untrusted text.
	Rule, Format string
	Values       []any
}

func (r *RefusalError) Error() string { return fmt.Sprintf(r.Format, r.Values...) }

func refuse(rule, format string, values ...string) error {
	r := &RefusalError{Rule: rule, Format: format}
	for _, value := range values {
		r.Values = append(r.Values, value)
	}
	return r
}

// A repository is a git folder of the host's, with a scratch folder in which new objects wait.
type repository struct {
	program, folder, scratch string
	owner                    jail.User
	bare                     bool
}

// An access is what one git command may have.
type access int

const (
	// settings is the folder with its own config, as a file to read and not to obey.
	settings access = iota
	// looking reads the repository and the waiting objects, and can write only the latter.
	looking
	// waiting is looking without the repository's objects.
	waiting
	// writing changes the repository, and has none of the waiting objects.
	writing
)

// formatKeys say how a repository is stored. None names a program.
const formatKeys = `^(core\.(repositoryformatversion|sharedrepository|bare)|extensions\.(objectformat|compatobjectformat|refstorage))$`

// open must be followed by close, unless it fails.
func open(ctx context.Context, folder string) (_ *repository, err error) {
	r := &repository{folder: folder}
	if r.program, err = exec.LookPath("git"); err != nil || jail.Installed() != nil {
		return nil, refuse("", "the host needs git and bubblewrap for this; the operator can install them with `sudo apt-get install git bubblewrap`")
	}
	info, err := os.Stat(folder)
	if err != nil {
		return nil, err
	}
	if status, ok := info.Sys().(*syscall.Stat_t); ok {
		r.owner = jail.User{ID: int(status.Uid), Group: int(status.Gid)}
	}
	if r.program, err = filepath.EvalSymlinks(r.program); err != nil {
		return nil, err
	}
	if r.scratch, err = os.MkdirTemp("", "cofferdam-commits-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	objects := filepath.Join(r.scratch, "objects")
	if err := errors.Join(r.give(r.scratch), os.Mkdir(objects, 0o700), r.give(objects)); err != nil {
		return nil, err
	}
	format, err := r.git(ctx, settings, nil, "config", "--file=/repository/config", "--no-includes", "--null", "--get-regexp", formatKeys)
	if err != nil {
		return nil, err
	}
	var config string
	for _, entry := range fields(format) {
		config += configLine(entry)
		r.bare = r.bare || entry == "core.bare\ntrue"
	}
	name := filepath.Join(r.scratch, "config")
	config += "[core]\n\tbare = true\n\thooksPath = /dev/null\n\tquotePath = false\n[transfer]\n\tfsckObjects = true\n"
	return r, errors.Join(os.WriteFile(name, []byte(config), 0o600), r.give(name))
}

func (r *repository) close() { _ = os.RemoveAll(r.scratch) } // it is among the temporary files

// give hands a file to the user that a root server's git runs as.
func (r *repository) give(name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(name, r.owner.ID, r.owner.Group)
}

// A failure is that of a git command.
type failure struct {
	command string
	// said is untrusted text.
	said string
	err  error
}

func (f *failure) Error() string { return fmt.Sprintf("git %s: %v: %s", f.command, f.err, f.said) }

// git is the one place where git is given a repository. Its jail has no shell.
func (r *repository) git(ctx context.Context, may access, stdin []byte, args ...string) ([]byte, error) {
	bind := "--ro-bind"
	if may == writing {
		bind = "--bind"
	}
	out := &capped{}
	spec := jail.Spec{
		Command: append([]string{r.program}, args...), As: &r.owner, Stdout: out,
		Mounts: append(jail.HostProgram(r.program, filepath.Join(r.program, "../../lib")),
			"--dev-bind", "/dev/null", "/dev/null", "--dev-bind", "/dev/urandom", "/dev/urandom", bind, r.folder, "/repository"),
		Env: map[string]string{
			"GIT_CONFIG_NOSYSTEM": "1", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_GRAFT_FILE": "/none",
			"GIT_COMMITTER_NAME": "Cofferdam", "GIT_COMMITTER_EMAIL": "cofferdam@localhost", // for the reflog
		},
		Limits: cgroup.Limits{Memory: maxMemory}, FileSize: 4 * maxOutput,
	}
	if may != settings {
		spec.Env["GIT_DIR"] = "/repository"
		spec.Mounts = append(spec.Mounts, "--ro-bind", filepath.Join(r.scratch, "config"), "/repository/config")
	}
	if may == looking || may == waiting {
		spec.Env["GIT_OBJECT_DIRECTORY"] = "/waiting"
		spec.Mounts = append(spec.Mounts, "--bind", filepath.Join(r.scratch, "objects"), "/waiting")
	}
	if may == looking {
		spec.Env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = "/repository/objects"
	}
	input := filepath.Join(r.scratch, "input")
	err := os.WriteFile(input, stdin, 0o600)
	if err == nil {
		spec.Stdin, err = os.Open(input)
	}
	if err != nil {
		return nil, err
	}
	defer spec.Stdin.Close()

	p, err := jail.Start(spec)
	if err != nil {
		return nil, err
	}
	defer p.Kill()
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch err := p.Wait(timed); {
	case ctx.Err() != nil && err != nil:
		return nil, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return nil, refuse("", "the host's git took more than %s over them; "+byHand, units.Duration(patience).String())
	case out.full:
		return nil, errTooMuch()
	case err != nil && strings.HasPrefix(p.Said(), "bwrap:"):
		return nil, p.Explain(errors.New("git's jail did not start"))
	case err != nil:
		return nil, &failure{args[0], p.Said(), err}
	}
	return out.data, nil
}

// byHand is the cure that is always left.
const byHand = "a person can fetch the bundle as run_code's result says"

func errTooMuch() error {
	return refuse("", "the commits' files or their diff are more than %s; bring fewer at a time, or "+byHand, units.Size(maxOutput).String())
}

type capped struct {
	data []byte
	full bool
}

func (c *capped) Write(p []byte) (int, error) {
	if c.full = c.full || len(c.data)+len(p) > maxOutput; c.full {
		return 0, syscall.EFBIG
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

// fields splits what git has ended with zero bytes.
func fields(output []byte) []string {
	all := strings.Split(string(output), "\x00")
	return all[:len(all)-1]
}

func lines(all []string) []byte {
	var text bytes.Buffer
	for line := range slices.Values(all) {
		text.WriteString(line + "\n")
	}
	return text.Bytes()
}

// configLine writes an entry of `git config --null` as it would stand in a file.
func configLine(entry string) string {
	key, value, hasValue := strings.Cut(entry, "\n")
	if !hasValue {
		value = "true"
	}
	section, name, _ := strings.Cut(key, ".")
	return fmt.Sprintf("[%s]\n\t%s = \"%s\"\n", section, name, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value))
}
