package tools

import (
	"time"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
)

// A handle is all that a tool has of its call: some facts, and the capabilities
// through which it reaches files, the network and boxes. Each capability checks
// the grant, marks private data and writes the audit record by itself. They are
// interfaces, so that a tool cannot reach past them to the call.
type handle struct {
	args  arguments
	room  room
	grant *policy.Grant
	links neutralize.Links
	now   time.Time
	// emulated says that boxes have a slow CPU.
	emulated bool
	// canRender says whether the caller's image has a browser.
	canRender func() bool

	files     fileAccess
	web       webAccess
	converter converter
	runner    codeRunner
	writer    fileWriter
}

func (c *call) handle() *handle {
	return &handle{
		args: c.args, room: c.room, grant: c.grant, links: c.pipeline.config.Links, now: c.pipeline.config.Now(), emulated: c.pipeline.config.Emulated,
		canRender: func() bool { return c.pipeline.config.HasBrowser != nil && c.pipeline.config.HasBrowser(c.grant.Image) },
		files:     callFiles{c}, web: callWeb{c}, converter: callBoxes{c}, runner: callBoxes{c}, writer: callWrites{c},
	}
}
