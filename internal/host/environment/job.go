package environment

import (
	"bytes"
	"embed"
	"encoding/json"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"cofferdam/internal/wire"
)

//go:embed scripts/*.py
var scripts embed.FS

const (
	// scriptDir is where the build's own files lie among the project's.
	scriptDir = ".cofferdam-install"
	// packedName is the file under out/ that is the environment.
	packedName = "environment.erofs"
	// keptLog is how much of the end of the installers' output explains a failure.
	keptLog = 6000
	maxLog  = 64 << 20
)

// inputs yields, in order, every file that the build is given.
func (p Plan) inputs() iter.Seq2[string, []byte] {
	all := map[string][]byte{}
	maps.Copy(all, p.Files)
	all[scriptDir+"/plan.json"], _ = json.Marshal(struct { // plain values
		Plan
		Mounts []wire.Mount `json:"mounts"`
	}{p, p.Mounts()})
	names, _ := fs.Glob(scripts, "scripts/*")
	for _, name := range names {
		all[path.Join(scriptDir, path.Base(name))], _ = scripts.ReadFile(name)
	}
	return func(yield func(string, []byte) bool) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if !yield(name, all[name]) {
				return
			}
		}
	}
}

// A Job is the work of the box that builds an environment.
type Job struct {
	// Call lacks only its network and its limits.
	Call wire.Call
	// Packed says that the whole environment has arrived.
	Packed bool

	stream *wire.EntryStream
	log    []byte
}

// Job returns one that writes at most that much to out, and tells step what it is doing.
// It must be closed.
func (p Plan) Job(out io.Writer, most int64, step func(string)) *Job {
	j := &Job{stream: wire.NewEntryStream(p.send)}
	j.Call = wire.Call{
		Job: wire.Job{Run: &wire.Run{
			Language: wire.Bash, Code: "python3 -B " + scriptDir + "/install.py", Workspace: &wire.Workspace{}, SendOut: true,
		}},
		Sources: []wire.Source{j.stream}, MaxOutput: maxLog, MaxSaved: most,
		Stderr: writerFunc(func(data []byte) {
			j.log = append(j.log, data...)
			j.log = j.log[max(0, len(j.log)-keptLog):]
		}),
		// Install scripts could write here too, so it only chooses among our own words.
		Stdout: writerFunc(func(data []byte) {
			for word := range strings.FieldsSeq(string(data)) {
				if slices.Contains(p.Managers(), Manager(word)) {
					step("installing dependencies with " + word)
				} else if word == "pack" {
					step("packing the installed dependencies")
				}
			}
		}),
	}
	opened := false
	j.Call.Save = func(name string) (io.WriteCloser, error) {
		if name != packedName || opened {
			return nil, nil //nolint:nilnil // that is how a file is skipped
		}
		opened = true
		return arriving{out, &j.Packed}, nil
	}
	return j
}

func (p Plan) send(w *wire.EntryWriter) error {
	for name, content := range p.inputs() {
		state := wire.State{Kind: wire.Regular, Mode: 0o644, Size: int64(len(content))}
		if _, err := w.Write(wire.Entry{Op: wire.OpPut, Path: name, State: state}, bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

// Log is the end of what the installers printed. It is untrusted.
func (j *Job) Log() string {
	if _, whole, found := bytes.Cut(j.log, []byte("\n")); found && len(j.log) == keptLog {
		return string(whole)
	}
	return string(j.log)
}

// Close frees what the job holds.
func (j *Job) Close() { _ = j.stream.Close() } // the box has told of files that it did not get

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

// arriving is a file from the box, which is closed only if it came whole.
type arriving struct {
	io.Writer
	whole *bool
}

func (a arriving) Close() error {
	*a.whole = true
	return nil
}
