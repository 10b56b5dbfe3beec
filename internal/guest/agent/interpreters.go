package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/guest/netd"
	"cofferdam/internal/wire"
)

// An interpreter is one way of running code. Each is started with a script of
// ours that reports "ready" on descriptor 4, waits for a job on descriptor 3,
// and then runs the file with the code in it.
type interpreter string

const (
	plainPython interpreter = "python3"
	dataPython  interpreter = "python3 with the data stack"
	node        interpreter = "node"
	bash        interpreter = "bash"
)

func interpreterFor(run *wire.Run) (interpreter, error) {
	switch {
	case run.UsesDataStack():
		return dataPython, nil
	case run.Language == wire.Python:
		return plainPython, nil
	case run.Language == wire.JavaScript:
		return node, nil
	case run.Language == wire.Bash:
		return bash, nil
	}
	return "", fmt.Errorf("there is no language %q", run.Language)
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

// command returns the arguments and the whole environment.
func (i interpreter) command(boot wire.Boot) (argv, env []string, err error) {
	env = append(netd.Env(),
		"PATH="+searchPath, "HOME="+homeDir, "USER=user", "LOGNAME=user", "SHELL=/bin/bash", "LANG=C.UTF-8", "TZ=UTC",
		"NO_COLOR=1", "GIT_TERMINAL_PROMPT=0", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1",
		"PYTHONPATH="+scriptDir, "MPLBACKEND=module://cofferdam_plots",
		"PIP_NO_CACHE_DIR=1", "PIP_COMPILE=0", "PIP_PROGRESS_BAR=off",
		"npm_config_prefix="+homeDir+"/.local", "npm_config_update_notifier=false", "npm_config_fund=false", "npm_config_audit=false")
	switch i {
	case plainPython:
		argv = []string{"python3", scriptDir + "/cofferdam_runner.py"}
	case dataPython:
		argv = []string{"python3", scriptDir + "/cofferdam_runner.py", "data"}
	case node:
		// Left alone, V8 would give up at a fraction of the memory that the code may use.
		argv = []string{"node", fmt.Sprint("--max-old-space-size=", boot.Memory>>20), "--v8-pool-size=1", scriptDir + "/runner.js"}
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
		wanted = append(wanted, dataPython, bash)
	}
	counts := map[interpreter]int{}
	for _, i := range wanted {
		if counts[i]++; len(b.waiting[i]) >= counts[i] {
			continue
		}
		if r, err := b.startRunner(i); err == nil {
			b.waiting[i] = append(b.waiting[i], r)
		}
	}
	b.meter.rebase()
}

// takeRunner returns a waiting interpreter, or starts one. A rehearsal never
// uses up the last bash.
func (b *box) takeRunner(i interpreter, rehearsal bool) (*runner, error) {
	spare := 0
	if rehearsal && i == bash {
		spare = 1
	}
	if len(b.waiting[i]) <= spare {
		r, err := b.startRunner(i)
		if err != nil {
			return nil, err
		}
		b.waiting[i] = append(b.waiting[i], r)
		b.meter.rebase()
	}
	return b.waiting[i][0], nil
}

// dropRunner forgets one that a rehearsal has ended.
func (b *box) dropRunner(i interpreter, r *runner) error {
	b.waiting[i] = slices.DeleteFunc(b.waiting[i], func(other *runner) bool { return other == r })
	b.meter.rebase()
	return r.close()
}

func (b *box) isRunner(pid int) bool {
	for _, runners := range b.waiting {
		if slices.ContainsFunc(runners, func(r *runner) bool { return r.pid == pid }) {
			return true
		}
	}
	return false
}
