package call

import (
	"time"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
)

// A Handle is all that a tool has of its call: some facts, and the capabilities
// through which it reaches files, the network and boxes. Each capability checks the
// grant, marks private data, notes what fed the call and writes the record by itself.
type Handle struct {
	Args args.Values
	Room reply.Room
	// Profile is for its limits.
	Profile *policy.Profile
	Links   neutralize.Links
	Now     time.Time
	// Emulated says that boxes have a slow CPU.
	Emulated bool
	// ID is the call's. Background says that it goes on after its answer.
	ID         string
	Background bool
	// Has is Offer.Has.
	Has func(args.Need) bool

	Files   Files
	Web     Web
	Boxes   *Boxes
	Code    Code
	Server  Server
	Writer  Writer
	Outputs Outputs
	Jobs    Jobs
}

func (c *call) handle() *Handle {
	config := &c.pipeline.config
	files, boxes := Files{c}, &Boxes{call: c}
	return &Handle{
		Args: c.args, Room: c.room, Profile: c.grant.Profile, Links: config.Links, Now: config.Now(), Emulated: config.Emulated,
		Has: c.pipeline.offer(c.grant).Has, ID: c.record.CallID, Background: c.job != nil, Jobs: Jobs{c},
		Server: Server{code: Code{c, boxes, files}},
		Files:  files, Web: Web{c, boxes}, Boxes: boxes, Code: Code{c, boxes, files}, Writer: Writer{c, files}, Outputs: Outputs{c},
	}
}
