package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/guest/netd"
	"cofferdam/internal/wire"
)

// An interpreter is one way of running code. Each is started with a script of
// ours, which waits for a job.
type interpreter string

const (
	plainPython interpreter = "python3"
	dataPython  interpreter = "python3 with the data stack"
	node        interpreter = "node"
	bash        interpreter = "bash"
)

func (i interpreter) language() string {
	switch i {
	case node:
		return wire.JavaScript
	case bash:
		return wire.Bash
	case plainPython, dataPython:
	}
	return wire.Python
}

func (b *box) interpreterFor(run *wire.Run) (interpreter, error) {
	switch run.Language {
	case wire.Python:
		// A session keeps one Python, and a later call may well want the data stack.
		wanted := run.UsesDataStack() || b.session != nil && b.boot.Template && !run.InstallsPackages()
		if wanted && !b.boot.Lean && run.Environment == nil && (b.session == nil || !hasOwnPackages()) {
			return dataPython, nil
		}
		return plainPython, nil
	case wire.JavaScript, wire.TypeScript:
		return node, nil
	case wire.Bash:
		return bash, nil
	}
	return "", fmt.Errorf("there is no language %q", run.Language)
}

// hasOwnPackages says whether pip has installed any, which may replace the image's.
func hasOwnPackages() bool {
	found, _ := filepath.Glob(homeDir + "/.local/lib/python3*/site-packages/*")
	return len(found) > 0
}

// copyBesideData puts code that asks where its own file is in the working
// directory, since it expects to lie beside its data. It returns the copy's path.
func (i interpreter) copyBesideData(run *wire.Run) string {
	mentions := func(word string) bool { return strings.Contains(run.Code, word) }
	var path string
	switch {
	case i.language() == wire.Python && mentions("__file__"):
		path = workDir + "/.main.py"
	// In awk's programs $0 is something else.
	case i == bash && (mentions("BASH_SOURCE") || mentions("${0") || mentions("$0") && (!mentions("awk") || mentions(`"$0"`))):
		path = workDir + "/.main.sh"
	default:
		return ""
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return "" // the code still runs, from its usual place
	}
	_, err = file.WriteString(run.Code)
	if errors.Join(err, file.Close()) != nil {
		_ = os.Remove(path)
		return ""
	}
	return path
}

func (i interpreter) codeFile() string {
	switch i {
	case node:
		return codeDir + "/main.js"
	case bash:
		return codeDir + "/main.sh"
	case plainPython, dataPython:
	}
	return codeDir + "/main.py"
}

const searchPath = homeDir + "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// codeEnv is the environment that all code starts with.
func codeEnv() []string {
	return append(netd.Env(),
		"PATH="+searchPath, "HOME="+homeDir, "USER=user", "LOGNAME=user", "SHELL=/bin/bash", "LANG=C.UTF-8", "TZ=UTC",
		"NO_COLOR=1", "GIT_TERMINAL_PROMPT=0", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1",
		// Or else a checkout that lacks a large file's content deletes the file.
		"GIT_LFS_SKIP_DOWNLOAD_ERRORS=1",
		"PYTHONPATH="+scriptDir, "MPLBACKEND=module://cofferdam_plots",
		"PIP_NO_CACHE_DIR=1", "PIP_COMPILE=0", "PIP_PROGRESS_BAR=off",
		"npm_config_prefix="+homeDir+"/.local", "npm_config_update_notifier=false", "npm_config_fund=false", "npm_config_audit=false")
}

// command returns the arguments and the whole environment.
func (i interpreter) command(boot wire.Boot) (argv, env []string, err error) {
	env = codeEnv()
	switch i {
	case plainPython:
		argv = []string{"python3", scriptDir + "/cofferdam_runner.py"}
	case dataPython:
		argv = []string{"python3", scriptDir + "/cofferdam_runner.py", "data"}
	case node:
		argv = []string{
			// Left alone, V8 would give up at a fraction of the memory that the code may use.
			"node", fmt.Sprint("--max-old-space-size=", boot.Memory>>20), "--v8-pool-size=1",
			// For Node's own parser and its list of timers, and for stopping code in mid-callback.
			"--expose-internals", "--no-force-async-hooks-checks", "--inspect-port=" + inspectorAddress, "--inspect-publish-uid=http",
			scriptDir + "/runner.js",
		}
		if boot.Template && !boot.GVisor() {
			argv = append(argv, "template")
		}
	case bash:
		argv, env = []string{"bash", i.codeFile()}, append(env, "BASH_ENV="+scriptDir+"/runner.sh")
	}
	for dir := range strings.SplitSeq(searchPath, ":") {
		if info, err := os.Stat(filepath.Join(dir, argv[0])); err == nil && info.Mode().IsRegular() {
			argv[0] = filepath.Join(dir, argv[0])
			return argv, env, nil
		}
	}
	return nil, nil, fmt.Errorf("this image has no %s; add it with `cofferdam image build`", argv[0])
}

// startInterpreters starts those that are missing. It leaves out any that fail:
// a job that needs one tries again, and reports why.
func (b *box) startInterpreters() {
	wanted := []interpreter{plainPython, node, bash}
	if b.boot.Template {
		// bash ends with its job, so a rehearsal needs one of its own.
		wanted = append(wanted, bash)
	}
	if b.boot.Template && !b.boot.Lean {
		wanted = append(wanted, dataPython)
	}
	if b.boot.GVisor() {
		// Its clock cannot be set back, which is what makes a clone's Node reseed.
		wanted = slices.DeleteFunc(wanted, func(i interpreter) bool { return i == node })
	}
	counts := map[interpreter]int{}
	for _, i := range wanted {
		if counts[i]++; len(b.waiting(i)) < counts[i] {
			_, _ = b.startRunner(i)
		}
	}
	b.meter.rebase()
}

func (b *box) waiting(i interpreter) []*runner {
	return slices.DeleteFunc(slices.Clone(b.runners), func(r *runner) bool { return r.kind != i })
}

// runnerFor returns the interpreter that holds the session's state, or a waiting
// one, or starts one. A rehearsal never uses up the last bash.
func (b *box) runnerFor(run *wire.Run, rehearsal bool) (*runner, error) {
	for _, r := range b.runners {
		if r.holdsState && (r.kind.language() == run.Language || r.kind == node && run.Language == wire.TypeScript) {
			return r, nil
		}
	}
	i, err := b.interpreterFor(run)
	if err != nil {
		return nil, err
	}
	waiting := b.waiting(i)
	if len(waiting) == 0 || len(waiting) == 1 && rehearsal && i == bash {
		return b.startRunner(i)
	}
	return waiting[0], nil
}

// dropRunner forgets one that has ended.
func (b *box) dropRunner(r *runner) {
	b.runners = slices.DeleteFunc(b.runners, func(other *runner) bool { return other == r })
	_ = r.close()
}
