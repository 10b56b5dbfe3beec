// Package doctor checks whether this host can serve, and says how to mend what
// stands in the way. It trusts the host's own files. Its boxes run one line of its own.
package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"cofferdam/internal/assemble/app"
	"cofferdam/internal/host/config"
	"cofferdam/vmpool"
)

// A Level says how much a finding matters.
type Level string

// The levels. Only Fail stops the server.
const (
	OK   Level = "ok"
	Tip  Level = "tip"
	Warn Level = "warn"
	Fail Level = "FAIL"
)

// A Finding is the result of one check. Unless it is OK, Text holds the cure.
type Finding struct {
	Check string
	Level Level
	Text  string
}

// An Exam says what to check.
type Exam struct {
	Places config.Places
	Flags  config.Flags
	// GuestDigest is the SHA-256, in hex, of the guest binary that was built with
	// this one, if that is known.
	GuestDigest string
	// TokenFile is checked if it exists.
	TokenFile string
	// Host is the host's root folder, for /proc.
	Host fs.FS
	// Progress is told of the slow steps before a first box can start.
	Progress func(step string)
}

// A Diagnosis is what was found.
type Diagnosis struct {
	Findings []Finding
	// Isolation is the driver that a server would use, if any.
	Isolation string
}

// CanServe says that no check failed.
func (r *Diagnosis) CanServe() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == Fail })
}

func (r *Diagnosis) add(check string, level Level, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{check, level, fmt.Sprintf(format, args...)})
}

// judge adds err at the given level, or else the text as OK.
func (r *Diagnosis) judge(check string, err error, level Level, text string) {
	if err != nil {
		r.add(check, level, "%v", err)
	} else {
		r.add(check, OK, "%s", text)
	}
}

// Run makes every check that it can, whichever of them fail.
func (e Exam) Run(ctx context.Context) Diagnosis {
	var r Diagnosis
	settings, err := config.Load(e.Places, e.Flags)
	if err == nil {
		checkPolicy(&r, settings)
		checkDatabases(ctx, &r, settings)
	} else {
		r.add("config", Fail, "%v", err)
		// The other checks go on without the file.
		settings = &config.Config{Places: e.Places, Flags: e.Flags}
	}
	r.judge("home", checkWritable(e.Places.State, "--home"), Fail, e.Places.State)
	r.judge("cache", checkWritable(e.Places.Cache, "--cache"), Fail, e.Places.Cache)
	e.checkKeys(ctx, &r)
	if settings.State != "" {
		shared, err := app.OpenState(ctx, e.Places, config.Shared{State: settings.State, CAFile: settings.CAFile})
		if r.judge("state", err, Fail, "the shared store answers"); err == nil {
			shared.Close()
		}
	}

	pool, err := app.PoolConfig(settings, slog.New(slog.DiscardHandler))
	if err == nil {
		err = checkGuest(pool.GuestBinary, e.GuestDigest)
	}
	r.judge("guest binary", err, Fail, pool.GuestBinary)
	r.judge("jail", CheckJail(ctx, e.Host, settings.Driver), Fail, "bubblewrap can make the jail that this driver needs")
	checkCgroups(&r)
	checkDrivers(ctx, &r, settings.Driver, settings.Places.Cache)
	built := checkImages(ctx, &r, settings)
	if built && r.CanServe() {
		pool.Size, pool.Progress = vmpool.NoWarmBoxes, e.Progress
		checkBox(ctx, &r, pool)
	}
	checkGVisor(ctx, &r, time.Now())
	return r
}
