package tools

import (
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

// timeoutFor is the time that a call gets if it asks for this many seconds, or none.
func timeoutFor(grant *policy.Grant, seconds float64) (time.Duration, error) {
	if seconds == 0 {
		return time.Duration(grant.Timeout), nil
	}
	if most := time.Duration(grant.MaxTimeout).Seconds(); seconds > most {
		return 0, refuse(Invalid, "The argument timeout_seconds must be at most %s. The operator can raise that with --max-timeout.", ownf("%g", most))
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// limitReply says which limit running code hit, and how to stay under it.
func limitReply(limit wire.Limit, grant *policy.Grant, timeout time.Duration) reply {
	r := reply{outcome: Limit, limit: limit}
	switch limits := grant.Limits; limit {
	case wire.LimitTime:
		r.say("Stopped at the time limit of %v.", units.Duration(timeout))
		if timeout < time.Duration(grant.MaxTimeout) {
			r.say("Do less in one call, or raise timeout_seconds (up to %d).", int(time.Duration(grant.MaxTimeout).Seconds()))
		} else {
			r.say("Do less in one call. The operator can allow a longer timeout_seconds with --max-timeout.")
		}
	case wire.LimitCPU:
		r.say("Stopped at the limit of %v of CPU time.", limits.CPU)
		r.say("Compute less in one call, or use numpy in place of loops. The operator can raise limits.cpu.")
	case wire.LimitMemory:
		r.say("Hit the memory limit of %v.", grant.Memory)
		r.say("Work on the data in pieces, and let go of what is done. The operator can raise --memory.")
	case wire.LimitProcesses:
		r.say("Hit the limit of %d processes and threads.", limits.Processes)
		r.say("Start fewer at once, as with a small worker pool. The operator can raise limits.processes.")
	case wire.LimitDisk:
		r.say("Hit the disk limit of %v.", limits.Disk)
		r.say("Write less, or delete files that are no longer needed. The operator can raise limits.disk.")
	case wire.LimitFiles:
		r.say("Hit the limit of %d open files.", limits.OpenFiles)
		r.say("Close each file and socket when it is done with. The operator can raise limits.open_files.")
	case wire.LimitOutput:
		r.say("Stopped at the output limit of %v.", limits.Output)
		r.say("Print a summary, and write bulk data to out/. The operator can raise limits.output.")
	case wire.LimitDownload:
		r.say("Stopped at the download limit of %v.", limits.Download)
		r.say("Fetch something smaller, or stream it in run_code. The operator can raise limits.download.")
	}
	return r
}

// conversionLimit is limitReply for a page or a file, where the caller has no
// code to change.
func conversionLimit(limit wire.Limit, grant *policy.Grant) *refusal {
	setting := map[wire.Limit]own{wire.LimitTime: "--timeout", wire.LimitMemory: "--memory"}[limit]
	if setting == "" {
		setting = own("limits." + limit)
	}
	r := limitReply(limit, grant, time.Duration(grant.Timeout))
	r.lines = r.lines[:1]
	r.say("The document is too large or complex to convert. Take it apart in run_code, or the operator can raise %s.", setting)
	return &refusal{r}
}
