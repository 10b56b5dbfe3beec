package policy

import (
	"cmp"
	"slices"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/postgres"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/wire"
)

// DefaultName is the name of the profile for callers that no other one claims.
const DefaultName = "default"

// A Profile is a [profiles.NAME] section: who it is for, and what they may do.
type Profile struct {
	Name string `toml:"-"`

	// Subjects and Groups choose callers: of any issuer, unless Issuer names one.
	Subjects []string `toml:"subjects" help:"The subjects that get this profile."`
	Groups   []string `toml:"groups" help:"The groups whose members get it."`
	Issuer   string   `toml:"issuer" help:"Match only this issuer's tokens. The default is any that the server accepts."`

	// ApproveFor is a grant that only a named profile can have.
	ApproveFor []string `toml:"approve_for" help:"Other subjects whose questions a token with the scope approve may see and answer; \"*\" is all."`

	// Tools is none when empty. When nil it is the three that change no file, and
	// write_file too if the profile has a Write folder, and its Servers.
	Tools       []string                 `toml:"tools"`
	Roots       []string                 `toml:"roots"`
	AllowHost   []string                 `toml:"allow_host"`
	Hosts       []egress.HostRule        `toml:"host"`
	Secrets     map[string]secrets.Spec  `toml:"secrets"`
	Databases   map[string]postgres.Spec `toml:"databases"`
	Mirror      egress.Mirror            `toml:"mirror"`
	CodeNetwork egress.Mode              `toml:"code_network"`
	AskUnlisted bool                     `toml:"ask_unlisted"`
	// Servers are hosted ones, by name.
	Servers map[string]Server `toml:"servers"`
	// Write lists further roots, which may also be changed.
	Write  []string `toml:"write"`
	Writes Writes   `toml:"writes"`
	// Sessions is how many one subject may hold.
	Sessions int `toml:"sessions"`
	// MaxJob is how long a background call may run. Zero is not at all.
	MaxJob units.Duration `toml:"max_job"`

	// The rest are not grants, and are inherited.
	Trifecta    Trifecta       `toml:"trifecta"`
	OutputDir   string         `toml:"output_dir"`
	Image       string         `toml:"image"`
	Timeout     units.Duration `toml:"timeout"`
	MaxTimeout  units.Duration `toml:"max_timeout"`
	Memory      units.Size     `toml:"memory"`
	MaxNames    int            `toml:"max_names"`
	SessionIdle units.Duration `toml:"session_idle"`
	SessionLife units.Duration `toml:"session_life"`
	Limits      Limits         `toml:"limits"`
}

// Limits is a [limits] section. The last two are per subject, the rest per call.
type Limits struct {
	CPU       units.Duration `toml:"cpu" help:"CPU time for one call. By default only the wall clock counts."`
	Disk      units.Size     `toml:"disk" help:"What code may write, apart from its memory and its files."`
	Processes int            `toml:"processes" help:"Processes and threads in a box."`
	OpenFiles int            `toml:"open_files" help:"Open files for each process."`
	Output    units.Size     `toml:"output" help:"Output after which a call is ended."`
	Download  units.Size     `toml:"download" help:"What one fetch_url may download."`

	CallsPerMinute int `toml:"calls_per_minute" help:"Calls of one subject, invalid ones included. More are busy."`
	Concurrent     int `toml:"concurrent" help:"Calls of one subject that run at once. The rest queue."`
}

// DefaultLimits are the limits that hold unless the config names others.
func DefaultLimits() Limits {
	return Limits{
		Disk: 256 * units.MiB, Processes: wire.DefaultProcesses, OpenFiles: wire.DefaultOpenFiles,
		Output: 16 * units.MiB, Download: 32 * units.MiB, CallsPerMinute: 3000, Concurrent: 8,
	}
}

// Inherit fills in the limits and modes that p leaves unset. It takes no grant
// from the other profile, so that adding one there never widens this one.
func (p Profile) Inherit(from Profile) Profile {
	if p.CodeNetwork == "" && from.CodeNetwork != egress.ModePublic {
		p.CodeNetwork = from.CodeNetwork
	}
	p.Trifecta = cmp.Or(p.Trifecta, from.Trifecta)
	p.OutputDir = cmp.Or(p.OutputDir, from.OutputDir)
	p.Image = cmp.Or(p.Image, from.Image)
	p.MaxTimeout = cmp.Or(p.MaxTimeout, max(from.MaxTimeout, p.Timeout))
	p.Timeout = cmp.Or(p.Timeout, min(from.Timeout, p.MaxTimeout))
	p.Memory = cmp.Or(p.Memory, from.Memory)
	p.MaxNames = cmp.Or(p.MaxNames, from.MaxNames)
	p.SessionIdle, p.SessionLife = cmp.Or(p.SessionIdle, from.SessionIdle), cmp.Or(p.SessionLife, from.SessionLife)
	own, theirs := p.Limits, from.Limits
	p.Limits = Limits{
		CPU: cmp.Or(own.CPU, theirs.CPU), Disk: cmp.Or(own.Disk, theirs.Disk),
		Processes: cmp.Or(own.Processes, theirs.Processes), OpenFiles: cmp.Or(own.OpenFiles, theirs.OpenFiles),
		Output: cmp.Or(own.Output, theirs.Output), Download: cmp.Or(own.Download, theirs.Download),
		CallsPerMinute: cmp.Or(own.CallsPerMinute, theirs.CallsPerMinute), Concurrent: cmp.Or(own.Concurrent, theirs.Concurrent),
	}
	return p
}

// Tools lists what a profile's tools may name. Each is also a scope.
func Tools() []string { return []string{auth.RunCode, auth.FetchURL, auth.ReadFile, auth.WriteFile} }

func (p *Profile) issuedFor(who auth.Caller) bool { return p.Issuer == "" || p.Issuer == who.Issuer }

func (p *Profile) names(who auth.Caller) bool {
	return p.issuedFor(who) && slices.Contains(p.Subjects, who.Subject)
}

func (p *Profile) groups(who auth.Caller) bool {
	return p.issuedFor(who) && slices.ContainsFunc(who.Groups, func(group string) bool { return slices.Contains(p.Groups, group) })
}

// Trifecta says what happens when a subject that holds private data wants a host
// that the operator did not name. Empty is TrifectaAsk.
type Trifecta string

// The values of --trifecta.
const (
	TrifectaAsk  Trifecta = "ask"
	TrifectaDeny Trifecta = "deny"
	TrifectaOff  Trifecta = "off"
)

// Writes says whether a person approves each change to files. Empty is WritesAsk.
type Writes string

// The values of --writes.
const (
	WritesAsk   Writes = "ask"
	WritesAllow Writes = "allow"
)
