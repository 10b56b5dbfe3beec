package lab

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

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
