// Package wire is the protocol between the host and the agent in the box: one
// byte stream of small frames. The agent trusts the host. The host trusts
// nothing that the agent sends: every frame, count and length is capped, and
// what a Result holds is only the guest's word.
package wire

import (
	"slices"
	"strings"
	"time"
)

// A Job is the work of one call: either Run or Extract.
type Job struct {
	// Now is the host's clock in Unix nanoseconds; Host.Do sets it.
	Now int64 `json:"now"`
	// Rehearsal marks a job that the server wrote to warm a waiting box. After
	// any other job, but a session's, the agent takes no more.
	Rehearsal bool `json:"rehearsal,omitempty"`

	Run *Run `json:"run,omitempty"`
	// Extract[i] is done on the call's source i.
	Extract []Extract `json:"extract,omitempty"`
}

// inSession says that more jobs may follow this one, and see what it left.
func (j Job) inSession() bool { return j.Run != nil && j.Run.Session && !j.Rehearsal }

// The languages of Run.
const (
	Python     = "python"
	JavaScript = "javascript"
	TypeScript = "typescript" // runs in JavaScript's interpreter
	Bash       = "bash"
)

// Run asks for code to be run.
type Run struct {
	// Session keeps the interpreters, the files and the background processes for
	// the next job, which must be a Run with Session set too.
	Session bool `json:"session,omitempty"`

	Language string `json:"language"`
	Code     string `json:"code"`
	Stdin    string `json:"stdin,omitempty"`
	// Env is added to the code's environment. It holds placeholders, never secrets.
	Env map[string]string `json:"env,omitempty"`

	// Processes and OpenFiles are enforced by the guest's kernel. Zero means
	// DefaultProcesses and DefaultOpenFiles.
	Processes int `json:"processes,omitempty"`
	OpenFiles int `json:"open_files,omitempty"`

	// Server, if set, takes the place of the code.
	Server *Server `json:"server,omitempty"`
	// Workspace is the code's own copy of the host's files.
	Workspace *Workspace `json:"workspace,omitempty"`
	// Environment is set by the pool, once the box has one attached.
	Environment *Environment `json:"environment,omitempty"`
	// Network is nil when the call may reach nothing. Attempts still reach the
	// call's Network handler, to be refused and recorded.
	Network *Network `json:"network,omitempty"`
	// SendOut asks for the regular files under out/.
	SendOut bool `json:"send_out,omitempty"`
}

// CargoMirror is the variable of a Run that names the index to use in place of crates.io.
const CargoMirror = "CARGO_REGISTRIES_MIRROR_INDEX"

// StopWithin is how long a session's code has to obey an interrupt, before the
// agent kills its interpreter. Gathering the result takes some more.
const StopWithin = 3 * time.Second

// Limits that hold unless a Run names others.
const (
	DefaultProcesses = 128
	DefaultOpenFiles = 1024
)

// A Limit names a resource that ran out, as results and audit records do.
type Limit string

// The limits.
const (
	LimitTime      Limit = "time"
	LimitCPU       Limit = "cpu"
	LimitMemory    Limit = "memory"
	LimitProcesses Limit = "processes"
	LimitDisk      Limit = "disk"
	LimitFiles     Limit = "files"
	LimitOutput    Limit = "output"
	LimitDownload  Limit = "download"
)

// A Result is the guest's account of a job. Every string in it is untrusted.
type Result struct {
	// Failure says why the agent could not do the job at all.
	Failure string `json:"failure,omitempty"`
	// Limit is empty or one of the constants above; Host.Do checks that.
	Limit Limit `json:"limit,omitempty"`

	ExitCode int `json:"exit_code,omitempty"`
	// Interrupted says that Call.Interrupt stopped the code before its end.
	Interrupted bool `json:"interrupted,omitempty"`
	// Lost names the languages (Python, JavaScript, Bash; Host.Do checks that) whose
	// interpreter died with a session's variables since the last result. Files remain.
	Lost []string `json:"lost,omitempty"`
	// Restarted says that the code ran in a new interpreter, in place of a lost one.
	Restarted bool `json:"restarted,omitempty"`
	// Abandoned counts the background processes still alive when the code ended.
	// In a session they live on.
	Abandoned int  `json:"abandoned,omitempty"`
	Peak      Peak `json:"peak"`
	// Harvested says that the agent got to gather what the code left.
	Harvested bool `json:"harvested,omitempty"`
	// Written lists new files in the working directory, up to MaxWritten.
	Written     []File `json:"written,omitempty"`
	MoreWritten int    `json:"more_written,omitempty"`
	// MoreOut counts the files under out/ past the MaxWritten that were sent.
	MoreOut int `json:"more_out,omitempty"`

	// Served answers Run.Server.
	Served Served `json:"served,omitzero"`

	// Documents[i] answers Job.Extract[i].
	Documents []Document `json:"documents,omitempty"`

	// These travel in frames of their own, so that a call which is cut short
	// still has the ones that arrived.
	Commands []string  `json:"-"`
	Pictures []Picture `json:"-"`
}

// Caps on the lists in a Result.
const (
	MaxWritten  = 1000
	maxCommands = 1000
	MaxPictures = 8
)

// Peak is the most that the code used at once.
type Peak struct {
	Memory    int64 `json:"memory,omitempty"`
	Disk      int64 `json:"disk,omitempty"`
	Processes int   `json:"processes,omitempty"`
}

// A File is one that the code wrote.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
}

// A Picture is a PNG or JPEG that the guest encoded.
type Picture struct {
	Name string `json:"name,omitempty"`
	// MIME is "image/png" or "image/jpeg"; Host.Do checks it against the first bytes.
	MIME string `json:"mime"`
	Data []byte `json:"-"`
}

// MaxPictureBytes is the room for all of one result's pictures. As base64,
// beside the text, that keeps a message under 1 MB.
const MaxPictureBytes = 600 << 10

// UsesDataStack says that the code should go to the Python that already has
// numpy, pandas and the like imported. Either Python can run any code, so a
// wrong guess costs only time. Code that installs packages gets the plain one,
// where what it installs is what it imports.
func (r *Run) UsesDataStack() bool {
	mentions := func(word string) bool { return strings.Contains(r.Code, word) }
	return r.Language == Python &&
		slices.ContainsFunc([]string{"pandas", "numpy", "matplotlib", "openpyxl", "requests"}, mentions) &&
		!r.InstallsPackages()
}

// InstallsPackages guesses whether the code runs pip.
func (r *Run) InstallsPackages() bool {
	return strings.Contains(r.Code, "pip") && strings.Contains(r.Code, "install")
}
