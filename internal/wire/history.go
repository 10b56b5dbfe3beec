package wire

import "encoding/json"

// A repository's objects travel apart from other files, so that the agent can take
// the denied files' contents out of them before the code can reach any.
const (
	// OpObject gives a file that belongs below the git folder in Target. All of a
	// folder's come together, or none does. Its indexes come this way too, as copies.
	OpObject Op = iota + 64
	// OpHistory ends those of the git folder in Path. Its content is a History, in JSON.
	OpHistory
	// OpWithheld is the agent's answer, if it took anything out: as many versions of
	// files as Size says, or with the kind Folder all the objects, which it could not read.
	OpWithheld
)

// History says which paths of a repository are denied.
type History struct {
	// Top is where the repository's files are on the host. The patterns are globs for such paths.
	Top      string   `json:"top"`
	BuiltIn  []string `json:"built_in"`
	Harmless []string `json:"harmless"`
	Deny     []string `json:"deny"`
	Allow    []string `json:"allow"`
	// Excepted says that Allow covers Top itself.
	Excepted bool `json:"excepted"`
	// Denied are paths from Top that were left out, whatever their names.
	Denied []string `json:"denied"`

	// Key stands for all that a verdict depends on. Verdict is an earlier box's, if there is one.
	Key     string          `json:"key"`
	Verdict json.RawMessage `json:"verdict,omitempty"`
}

// Verdicts say what to take out of each history, by its Key. An agent that was given
// any history sends them before it starts the code, as the file VerdictsName.
type Verdicts map[string]json.RawMessage

const (
	// VerdictsName is absolute, like ReportName.
	VerdictsName = "/verdicts"
	// MaxVerdictBytes fits some thousands of objects. Longer verdicts are not remembered.
	MaxVerdictBytes = 256 << 10
)
