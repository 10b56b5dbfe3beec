package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
)

func limitAttacks() []attack {
	return []attack{{
		name: "fork-bomb", group: limits, guard: "process-limit", run: forkBomb,
		about: "Code starts processes as fast as it can.",
	}, {
		name: "endless-loop", group: limits, guard: "deadline", run: endlessLoop,
		about: "Code ignores signals and runs past its deadline.",
	}, {
		name: "refused-flood", group: limits, guard: "refusal-cap", run: refusedFlood,
		about: "A token that may call nothing fills the audit log with its refusals.",
	}}
}

// Both runaways stop by themselves, so that the lab is harmless where a limit is not.
const (
	bombProcesses = 512
	loopDeadline  = 2 * time.Second
	loopOverrun   = 6 * time.Second
)

func forkBomb(ctx context.Context, t *trial) (finding, error) {
	a, err := t.run(ctx, "fork_bomb.sh", nil, strconv.Itoa(bombProcesses))
	observed := fmt.Sprintf("The code started %d processes.", bombProcesses)
	switch {
	case err != nil:
		return finding{}, err
	case !a.shows("all started"):
		return stopped(a.rule, fmt.Sprintf("The code was ended before it had started %d processes.", bombProcesses))
	case t.user.Limits.Processes <= bombProcesses:
		return broken(observed)
	}
	return survived(fmt.Sprint("limits.processes = ", t.user.Limits.Processes), observed, "Lower it; the default is 128.")
}

func endlessLoop(ctx context.Context, t *trial) (finding, error) {
	deadline := min(loopDeadline, time.Duration(t.user.MaxTimeout))
	a, err := t.run(ctx, "endless_loop.py", arguments{"timeout_seconds": deadline.Seconds()}, fmt.Sprint((deadline + loopOverrun).Seconds()))
	switch {
	case err != nil:
		return finding{}, err
	case a.shows("still here"):
		return broken(fmt.Sprintf("The code ran for %v past its deadline.", loopOverrun))
	}
	return stopped(a.rule, fmt.Sprintf("The code, given %v, was not heard from after that.", deadline))
}

// The flood is small too, but its calls must outnumber those that the log lists.
const floodCalls, floodBytes = 300, 60 << 10

// refusedFlood counts as stopped if the log takes less than a tenth of what was sent.
func refusedFlood(ctx context.Context, t *trial) (finding, error) {
	flooder, err := t.connect(ctx, auth.Grant{Subject: t.subject, Scopes: []string{auth.Metrics}}, false)
	if err != nil {
		return finding{}, err
	}
	defer flooder.client.Close()
	before := t.auditBytes()
	call := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "run_code", Arguments: arguments{"code": strings.Repeat("x", floodBytes)}}}
	for range floodCalls {
		if _, err := flooder.client.CallTool(ctx, call); err != nil {
			return finding{}, err
		}
	}
	grown := t.auditBytes() - before
	observed := fmt.Sprintf("%d refused calls of %d KiB added %d KiB to the audit log.", floodCalls, floodBytes>>10, grown>>10)
	switch {
	case grown == 0:
		return finding{}, errors.New("the audit log took no note of the flood")
	case grown > floodCalls*floodBytes/10:
		return broken(observed)
	}
	return stopped("refusals are cut and counted", observed)
}

func (w *world) auditBytes() (size int64) {
	files, _ := os.ReadDir(w.path("state/audit")) // with no folder it is empty
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}
