package reply

import (
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

// AtLimit says which limit running code hit, and how to stay under it.
func AtLimit(limit wire.Limit, profile *policy.Profile, timeout time.Duration) Reply {
	r := Reply{Outcome: Limit, Limit: limit}
	switch limits := profile.Limits; limit {
	case wire.LimitTime:
		r.Say("Stopped at the time limit of %v.", units.Duration(timeout))
		if timeout < time.Duration(profile.MaxTimeout) {
			r.Say("Do less in one call, or raise timeout_seconds (up to %d).", int(time.Duration(profile.MaxTimeout).Seconds()))
		} else {
			r.Say("Do less in one call. The operator can allow a longer timeout_seconds with --max-timeout.")
		}
	case wire.LimitCPU:
		r.Say("Stopped at the limit of %v of CPU time.", limits.CPU)
		r.Say("Compute less in one call, or use numpy in place of loops. The operator can raise limits.cpu.")
	case wire.LimitMemory:
		r.Say("Hit the memory limit of %v.", profile.Memory)
		r.Say("Work on the data in pieces, and let go of what is done. The operator can raise --memory.")
	case wire.LimitProcesses:
		r.Say("Hit the limit of %d processes and threads.", limits.Processes)
		r.Say("Start fewer at once, as with a small worker pool. The operator can raise limits.processes.")
	case wire.LimitDisk:
		r.Say("Hit the disk limit of %v.", limits.Disk)
		r.Say("Write less, or delete files that are no longer needed. The operator can raise limits.disk.")
	case wire.LimitFiles:
		r.Say("Hit the limit of %d open files.", limits.OpenFiles)
		r.Say("Close each file and socket when it is done with. The operator can raise limits.open_files.")
	case wire.LimitOutput:
		r.Say("Stopped at the output limit of %v.", limits.Output)
		r.Say("Print a summary, and write bulk data to out/. The operator can raise limits.output.")
	case wire.LimitDownload:
		r.Say("Stopped at the download limit of %v.", limits.Download)
		r.Say("Fetch something smaller, or stream it in run_code. The operator can raise limits.download.")
	}
	return r
}

// AtConversionLimit is AtLimit for a page or a file, where the caller has no
// code to change.
func AtConversionLimit(limit wire.Limit, profile *policy.Profile) *Refusal {
	setting := map[wire.Limit]Own{wire.LimitTime: "--timeout", wire.LimitMemory: "--memory"}[limit]
	if setting == "" {
		setting = Own("limits." + limit)
	}
	r := AtLimit(limit, profile, time.Duration(profile.Timeout))
	r.Lines = r.Lines[:1]
	r.Say("The document is too large or complex to convert. Take it apart in run_code, or the operator can raise %s.", setting)
	return &Refusal{r}
}
