package call

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/base/units"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/environment"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// The limits of a build. Its memory is the profile's.
const (
	buildTime = 30 * time.Minute
	// leastEnvironment is how large one may be, unless limits.disk is more.
	leastEnvironment = 2 * units.GiB
	// Installers unpack many files at once, and compilers have many threads.
	buildProcesses, buildOpenFiles = 512, 4096
)

// buildTool is the tool that a build's audit record names.
const buildTool = "install"

// image describes the caller's, which it waits for if that has yet to be built.
func (c *call) image(ctx context.Context) (image.Info, error) {
	waiting, done := c.announce("preparing the guest image")
	defer done()
	box, err := c.pipeline.config.Image(ctx, c.grant.Image, waiting)
	return box, noBox(ctx, err)
}

// installed is an environment, and where it goes in a box.
type installed struct {
	*environment.Environment
	mounts []wire.Mount
}

// A runFunc has a box do a job.
type runFunc = func(context.Context, vmpool.Request) (vmpool.Report, error)

// around returns do for a box that has the environment, if there is one.
func (e *installed) around(do runFunc) runFunc {
	if e == nil {
		return do
	}
	return func(ctx context.Context, request vmpool.Request) (vmpool.Report, error) {
		request.Environment, request.Mounts = e.Path, e.mounts
		return do(ctx, request)
	}
}

// environment finds or builds the one for a plan. It stays on disk until the tool
// returns, and a box that has mounted it keeps it for longer.
func (c *call) environment(ctx context.Context, plan environment.Plan) (*installed, error) {
	box, err := c.image(ctx)
	if err != nil {
		return nil, err
	}
	rules := c.grant.Network()
	mirror := rules.Mirror()
	for _, manager := range plan.Managers() {
		if why := c.lacks(manager, box); why != "" {
			return nil, reply.Refuse(reply.Denied, "Denied: nothing can be installed with %s, since %s.", reply.Own(manager), reply.Sentence(why))
		}
		// What another call downloaded is no more this token's to have than the mirror is.
		_, url := indexFor(manager, mirror)
		used, err := rules.Installing(url)
		if denial, ok := errors.AsType[*egress.Denial](err); ok {
			r := reply.Refuse(reply.Denied, "Denied: nothing can be installed, since %s.", denial)
			r.Rule = denial.Rule
			return nil, r
		} else if err != nil {
			return nil, err
		}
		c.fedBy(kept.Origin{Network: used})
	}
	plan.Offline = rules.Reach().Cargo == ""
	key := plan.Key(box.Digest, mirror, c.grant.Name)
	if !c.pipeline.config.Environments.Has(key) {
		if err := c.detach(ctx); err != nil {
			return nil, err
		}
	}

	began := time.Now()
	build := c.buildFor(key, plan)
	e, err := c.pipeline.config.Environments.Get(ctx, environment.Order{
		Key: key, Subject: fmt.Sprint(c.req.Caller.Identity()), Projects: plan.Projects, Progress: c.req.Progress,
		Make: func(ctx context.Context, out io.Writer, step func(string)) error {
			return build.build(ctx, plan, out, step)
		},
	})
	c.spent("install", time.Since(began))
	if errors.Is(err, environment.ErrBusy) {
		return nil, &vmpool.BusyError{Reason: err.Error(), RetryAfter: 10 * time.Second}
	} else if err != nil {
		return nil, err
	}
	c.opened.add(e.Close)
	c.record.Environment = &audit.Environment{Key: key, Built: e.Built}
	return &installed{e, plan.Mounts()}, nil
}

// buildFor returns the call that would build an environment for this one. It has a
// record and a life of its own, and this one's token and grant.
func (c *call) buildFor(key string, plan environment.Plan) *call {
	arguments, _ := json.Marshal(map[string]any{ // plain values
		"for_call": c.record.CallID, "projects": plan.Projects, "files": slices.Sorted(maps.Keys(plan.Files)),
	})
	b := c.pipeline.begin(Request{Caller: c.req.Caller, Tool: buildTool, Arguments: arguments, TraceParent: c.req.TraceParent})
	b.grant, b.gate, b.record.Profile = c.grant, c.grant.Gate(c.pipeline.config.State.Marks), c.grant.Name
	b.tenure.terms = c.tenure.current()
	b.tenure.terms.network = true
	b.record.Environment = &audit.Environment{Key: key}
	return b
}

// build is the whole life of a call that buildFor made. After an error nothing may be kept.
func (c *call) build(ctx context.Context, plan environment.Plan, out io.Writer, step func(string)) error {
	c.began, c.req.Progress = time.Now(), step
	ctx, stop := c.watch(ctx)
	defer stop()
	var r reply.Reply
	err := c.start(ctx)
	if err == nil {
		r, err = c.runInstallers(ctx, plan, out, step)
	}
	gone := c.stands(ctx)
	if gone != nil {
		err = gone
	}
	if err != nil {
		r = c.explain(err)
	}
	c.record.Environment.Built = r.Outcome == ""
	switch result := c.finish(r, nil); {
	case gone != nil:
		return errors.Join(gone, environment.ErrAbandoned)
	case result.Meta.Outcome == reply.OK:
		return nil
	case r.Outcome == "":
		return reply.Refuse(reply.Error, "The server cannot write its audit log, and keeps no environment without a record.")
	}
	r.Lines = slices.Clip(r.Lines) // several calls may add to it
	return &reply.Refusal{Reply: r}
}

func (c *call) runInstallers(ctx context.Context, plan environment.Plan, out io.Writer, step func(string)) (reply.Reply, error) {
	rules := c.grant.Network()
	if !seam.Off("install-network") {
		rules = rules.ForInstall()
	}
	broker := c.pipeline.config.Egress.Open(ctx, rules, egress.Hooks{})
	defer broker.Close()
	most := max(leastEnvironment, c.grant.Limits.Disk)
	job := plan.Job(out, int64(most), step)
	defer job.Close()
	run := job.Call.Job.Run
	var err error
	if run.Network, err = broker.Network(); err != nil {
		return reply.Reply{}, err
	}
	job.Call.Network, run.Env = broker.Serve, broker.Env()
	run.Processes, run.OpenFiles = max(buildProcesses, c.grant.Limits.Processes), max(buildOpenFiles, c.grant.Limits.OpenFiles)

	boxes := &Boxes{call: c}
	report, err := boxes.through(ctx, "installing dependencies", job.Call, buildTime, func(ctx context.Context, request vmpool.Request) (vmpool.Report, error) {
		// The disk holds the installed files and the packed ones.
		request.Shape.Disk, request.CPU = int64(2*most+most/4), 0
		return c.pipeline.config.Boxes.Run(ctx, request)
	})
	broker.Close()
	traffic, record := broker.Report(), &c.record
	record.Destinations, record.DNS, record.SecretsUsed, record.FilesWritten = traffic.Destinations, traffic.Lookups, traffic.SecretsUsed, nil
	record.Alerts = append(record.Alerts, traffic.Alerts...)
	if err != nil {
		return reply.Reply{}, err
	}
	if report.Limit == "" && report.Result.ExitCode == 0 && job.Packed {
		return reply.Reply{ExitCode: new(0), Lines: []reply.Line{reply.Linef("Built the environment.")}}, nil
	}
	return c.buildFailure(report.Limit, most, traffic, job.Log()), nil
}

func (c *call) buildFailure(limit wire.Limit, most units.Size, traffic egress.Traffic, log string) reply.Reply {
	r := reply.Reply{Outcome: reply.Limit, Limit: limit}
	r.Say("The dependencies could not be installed, so the code did not run. Nothing of the install is kept.")
	switch limit {
	case "":
		r.Outcome = reply.Failed
	case wire.LimitTime:
		r.Say("It was stopped after %v.", units.Duration(buildTime))
	case wire.LimitMemory:
		r.Say("It hit the memory limit of %v. The operator can raise --memory.", c.grant.Memory)
	case wire.LimitDisk:
		r.Say("An environment may take %v. The operator can allow more with a larger limits.disk.", most)
	default:
		r.Say("It hit the limit on %s.", reply.Own(limit))
	}
	for _, denial := range traffic.Denials[:min(len(traffic.Denials), reply.MaxNotes)] {
		r.Say("It was denied %s: an install may only download from the mirror, and from what the operator lists in mirror.downloads.", denial.Target)
	}
	for _, note := range traffic.Notes[:min(len(traffic.Notes), reply.MaxNotes)] {
		r.Say("Network: %s", reply.Sentence(note))
	}
	if log != "" {
		r.Parts = []reply.Part{{Label: "The end of the installer's output:", Text: log}}
	}
	return r
}
