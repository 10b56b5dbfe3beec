//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/door"
	"cofferdam/internal/host/review"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/host/writes"
)

type reviewCommand struct {
	State stateOpener `embed:""`
	Port  uint16      `placeholder:"N" help:"Listen on this port of loopback, as for ssh -L. The default is any free one."`
}

func (*reviewCommand) Help() string {
	return `It serves the page on loopback until Ctrl-C, and prints a link that signs one browser in, once. That browser can answer every question of this home, undo changes and download the files in the output folder. A server with --http has the same page at /review, for tokens with the scope approve.`
}

// undoTime lets an undo that is under way finish.
const undoTime = 10 * time.Second

func (c *reviewCommand) Run(ctx context.Context, places config.Places) (err error) {
	settings, err := config.Load(places, config.Flags{})
	if err != nil {
		return err
	}
	state, err := c.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer state.Close()
	log := telemetry.NewLogger(os.Stderr, slog.LevelWarn)
	settings.Audit.Log = log
	records, err := audit.Open(places.State, settings.Audit)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", c.Port))
	if err != nil {
		return fmt.Errorf("%w; give another --port, or none", err)
	}

	page, link := review.New(review.Config{
		Home: places.State, Questions: state.Questions(places, records), Audit: records,
		Writes: writes.Open(places.State, time.Now, log, records.Finish), Log: log, Now: time.Now,
	}).ForOperator(
		func(r *http.Request, kind, detail string) {
			records.Refused(audit.Refusal{Kind: kind, Reason: detail, Remote: r.RemoteAddr})
		},
		func() { fmt.Fprintln(os.Stderr, "A browser has signed in. If it was not yours, press Ctrl-C.") },
	)
	web := door.NewServer(door.WithDeadlines(page), log)
	fmt.Fprintln(os.Stderr, "Open this link. It signs in one browser, once. Ctrl-C ends the page.")
	fmt.Printf("http://%s%s\n", socket.Addr(), link)
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(door.Cap(socket)) }()
	select {
	case err = <-failed:
		return err
	case <-ctx.Done():
	}
	last, stop := context.WithTimeout(context.WithoutCancel(ctx), undoTime)
	defer stop()
	if web.Shutdown(last) != nil {
		return web.Close()
	}
	return nil
}
