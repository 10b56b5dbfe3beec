// Package browser runs a page's scripts in headless Chromium, inside the box, and
// returns the HTML that they made. It trusts neither the page nor the browser.
//
// Chromium has no network and no sandbox of its own: the box is the sandbox. Each
// request is taken from it before any lookup, and handed to a Fetcher.
package browser

import (
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"
)

// Program is where an image that was built with a browser has it.
const Program = "/usr/bin/chromium-headless-shell"

// pageTime is how long the page's timers run. The page's clock skips ahead
// whenever it is idle and no request is open, so little of it is waited for.
const pageTime = 10 * time.Second

//go:embed snapshot.js
var snapshotScript string

func arguments() []string {
	return []string{
		Program, "--remote-debugging-pipe", "--user-data-dir=/tmp/browser", "--window-size=1280,4000",
		"--no-sandbox", "--no-zygote", "--single-process", "--disable-gpu", "--disable-software-rasterizer", "--disable-dev-shm-usage",
		"--disable-breakpad", "--disable-background-networking", "--mute-audio", "--log-level=3",
		// What cannot be intercepted, such as a WebSocket, fails at once.
		"--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
	}
}

// A Starter runs a program with these files as its descriptors, until stop is called.
type Starter func(argv []string, files []*os.File) (stop func(), err error)

// A Reply is a whole response, with no content encoding.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// A Fetcher makes one of the page's requests. It is called from several goroutines.
type Fetcher func(ctx context.Context, method, url string, header http.Header) (Reply, error)

// A Page is what the scripts made.
type Page struct {
	HTML string
	// URL is where the browser ended up, with the fragment.
	URL string
	// Notes are remarks for the reader.
	Notes []string
}

// Render loads url, whose reply is first. If settling ends before the page is at
// rest, the page is taken as it then stands.
func Render(ctx, settling context.Context, start Starter, fetch Fetcher, url string, first Reply) (Page, error) {
	theirs, ours, err := pipes()
	if err != nil {
		return Page{}, err
	}
	stop, err := start(arguments(), theirs)
	closeAll(theirs)
	if err != nil {
		closeAll(ours)
		return Page{}, fmt.Errorf("the browser could not be started: %w", err)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	t := &tab{devtools: newDevtools(ours[0]), fetch: fetch, first: &first, atRest: make(chan struct{}), fail: cancel}
	var listening sync.WaitGroup
	listening.Go(func() { t.listen(ours[1], func(event message) { t.handle(ctx, event) }) })
	defer func() {
		cancel(nil)
		stop()
		closeAll(ours)
		listening.Wait()
		t.serving.Wait()
	}()
	return t.render(ctx, settling, url)
}

// pipes returns Chromium's five descriptors, and the ends to write commands to and read answers from.
func pipes() (theirs, ours []*os.File, err error) {
	null, nullErr := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	commandsIn, commandsOut, commandsErr := os.Pipe()
	answersIn, answersOut, answersErr := os.Pipe()
	theirs, ours = []*os.File{null, null, null, commandsIn, answersOut}, []*os.File{commandsOut, answersIn}
	if err = errors.Join(nullErr, commandsErr, answersErr); err != nil {
		closeAll(append(theirs, ours...))
	}
	return theirs, ours, err
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // a pipe has nothing to flush
	}
}

func (t *tab) render(ctx, settling context.Context, url string) (Page, error) {
	session, frame, err := t.open(settling, url)
	if err != nil {
		return Page{}, err
	}
	select {
	case <-t.atRest:
	case <-settling.Done():
		t.note("The page was still loading or running when its time was over, and is given as it then stood.")
		_ = t.call(ctx, session, "Runtime.terminateExecution", nil, nil) // the snapshot's failure would say more
	case <-t.gone:
		return Page{}, errGone
	case <-ctx.Done():
		return Page{}, context.Cause(ctx)
	}

	// In a world of its own, the script sees the page's tree and none of its tampering.
	var world struct{ ExecutionContextID int }
	if err := t.call(ctx, session, "Page.createIsolatedWorld", object{"frameId": frame}, &world); err != nil {
		return Page{}, err
	}
	var answer struct {
		Result           struct{ Value struct{ HTML, URL string } }
		ExceptionDetails *struct{ Text string }
	}
	err = t.call(ctx, session, "Runtime.evaluate", object{"expression": snapshotScript, "contextId": world.ExecutionContextID, "returnByValue": true}, &answer)
	if err == nil && answer.ExceptionDetails != nil {
		err = fmt.Errorf("the page could not be read out of the browser (%s)", answer.ExceptionDetails.Text)
	}
	return Page{HTML: answer.Result.Value.HTML, URL: answer.Result.Value.URL, Notes: t.notesSoFar()}, err
}

// open starts loading the page in a new tab.
func (t *tab) open(ctx context.Context, url string) (session, frame string, err error) {
	var target struct{ TargetID, SessionID string }
	step := func(session, method string, params object, result any) {
		if err == nil {
			err = t.call(ctx, session, method, params, result)
		}
	}
	// On the browser itself, this covers every frame, worker and window.
	step("", "Fetch.enable", nil, nil)
	step("", "Target.createTarget", object{"url": "about:blank"}, &target)
	step("", "Target.attachToTarget", object{"targetId": target.TargetID, "flatten": true}, &target)
	for _, domain := range []string{"Page", "Network", "Inspector"} {
		step(target.SessionID, domain+".enable", nil, nil)
	}
	step(target.SessionID, "Emulation.setVirtualTimePolicy", object{"policy": "pause"}, nil)
	step(target.SessionID, "Page.navigate", object{"url": url}, nil)
	step(target.SessionID, "Emulation.setVirtualTimePolicy", object{
		"policy": "pauseIfNetworkFetchesPending", "budget": pageTime.Milliseconds(), "maxVirtualTimeTaskStarvationCount": 100,
	}, nil)
	return target.SessionID, target.TargetID, err
}
