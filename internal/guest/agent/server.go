package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/guest/extract"
	"cofferdam/internal/guest/mcpclient"
	"cofferdam/internal/guest/workdir"
	"cofferdam/internal/wire"
)

// hosted is the kind of a runner that is someone else's MCP server.
const hosted interpreter = "the hosted server"

// A server is a hosted one that has been started.
type server struct {
	*runner
	*mcpclient.Client
	pipes []*os.File
	// setting is all that it was started with.
	setting string
	greeted bool
	// digests are those of its tools, by name.
	digests map[string]string
	// cutOff says that it had connections in the last job, which ended with that.
	cutOff bool
}

// errGone says that a server died between two calls.
var errGone = errors.New("it ended before it was called")

// serve does a job whose Run has a Server. One that fails is killed, and the host then
// gives up the box.
func (b *box) serve(run *wire.Run) (wire.Result, error) {
	w := &watch{box: b, to: b.agent.Load(), openFiles: cmp.Or(run.OpenFiles, wire.DefaultOpenFiles)}
	w.interrupt = w.to.Interrupt()
	b.beginCall()
	if err := b.bringIn(&b.work, run); errors.Is(err, workdir.ErrStopped) {
		return wire.Result{Interrupted: true}, nil
	} else if err != nil {
		return w.result, err
	}
	if err := errors.Join(b.mountEnvironment(run.Environment), b.network.Grant(run.Network)); err != nil {
		return w.result, err
	}

	answer, err := w.useServer(run)
	if errors.Is(err, errGone) {
		w.result.Served.Restarted = true
		w.stopServer()
		answer, err = w.useServer(run)
	}
	b.network.Flush()
	if b.server == nil {
		return w.result, fmt.Errorf("start the server: %w", err)
	}
	if b.server.cutOff = w.to.Dialled(); err != nil || w.result.Limit != "" {
		w.giveUp(err)
	}
	if w.result.Harvested = true; run.Workspace != nil {
		if err := b.gather(&b.work, run, &w.result); err != nil {
			return w.result, err
		}
	}
	w.result.Pictures = fitPictures(&answer)
	w.result.Served.Omitted = answer.Omitted
	w.to.Stdout([]byte(answer.Text))
	return w.result, nil
}

// useServer starts the server if need be, and watches it while it is spoken to.
func (w *watch) useServer(run *wire.Run) (answer mcpclient.Answer, err error) {
	if w.server != nil && w.server.setting != settingOf(run) {
		w.stopServer()
	}
	if w.server == nil {
		if err := w.startServer(run); err != nil {
			return answer, err
		}
	}
	s := w.server
	w.runner = s.runner
	s.Allow(run.Server.MaxOutput)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done, wasUp := make(chan struct{}), s.greeted
	go func() {
		defer close(done)
		answer, err = s.converse(ctx, w.to, run.Server, &w.result.Served)
	}()
	for timer := time.NewTimer(firstTick); ; {
		if s.exited && ctx.Err() == nil { // a child of its may hold its output open
			time.AfterFunc(firstTick, cancel)
		}
		select {
		case <-done:
			if err != nil && wasUp && !w.result.Served.Called && !w.result.Interrupted && (s.exited || errors.Is(err, mcpclient.ErrClosed)) {
				err = errGone
			}
			return answer, err
		case <-w.childEnded:
			w.reap()
		case <-w.interrupt:
			w.interrupt, w.result.Interrupted = nil, true
			cancel()
		case <-timer.C:
			if w.measure(); w.result.Limit != "" {
				cancel()
			}
			timer.Reset(tick)
		}
	}
}

func settingOf(run *wire.Run) string {
	return fmt.Sprintf("%q %q %q", run.Server.Command, run.Env, cmp.Or(run.Network, &wire.Network{}).CA)
}

func (w *watch) startServer(run *wire.Run) error {
	var ours, theirs [3]*os.File
	for i := range ours {
		read, write, err := os.Pipe()
		if err != nil {
			return err
		}
		if ours[i], theirs[i] = read, write; i == 0 {
			ours[i], theirs[i] = write, read
		}
		defer theirs[i].Close()
		_ = read.Chown(userID, userID) // so that it can open /dev/stderr
	}
	env := slices.DeleteFunc(codeEnv(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, replaced := run.Env[name]
		return replaced
	})
	for name, value := range run.Env {
		env = append(env, name+"="+value)
	}
	pid, err := w.spawner.spawn(append([]string{"/bin/bash", scriptDir + "/server.sh"}, run.Server.Command...), env, theirs[:])
	if err != nil {
		return err
	}
	r := &runner{pid: pid, kind: hosted, stdout: -1, stderr: -1}
	w.runners = append(w.runners, r)
	if err := errors.Join(w.meter.adopt(pid), r.limitFiles(w.openFiles), w.meter.arm(pid, cmp.Or(run.Processes, wire.DefaultProcesses))); err != nil {
		return err
	}
	_, err = ours[0].WriteString("\n")
	w.server = &server{runner: r, pipes: ours[:], setting: settingOf(run), Client: mcpclient.New(ours[0], ours[1], ours[2], run.Server.MaxOutput)}
	return err
}

func (w *watch) stopServer() {
	w.killServer()
	for _, pipe := range w.server.pipes {
		_ = pipe.Close()
	}
	w.server = nil
}

func (w *watch) killServer() {
	w.server.signal(unix.SIGKILL)
	killEvery(w.own)
	w.reap()
}

// converse makes the job's one call, if the tool is still what the host has pinned.
func (s *server) converse(ctx context.Context, host *wire.Agent, job *wire.Server, served *wire.Served) (answer mcpclient.Answer, err error) {
	if !s.greeted {
		if err := s.Greet(ctx); err != nil {
			return answer, err
		}
		s.greeted = true
	}
	// It must notice that its connections are gone before it is called: else it would use
	// one, or die of the loss in mid-call. An event loop has done so by its second answer.
	if s.cutOff {
		brief, cancel := context.WithTimeout(ctx, lastWords)
		defer cancel()
		s.Ping(brief)
		s.Ping(brief)
	}
	if s.Stale() || job.Tool == "" || s.digests[job.Tool] != job.Digest {
		if err := s.list(ctx, host); err != nil {
			return answer, err
		}
	}
	switch err := cmp.Or(ctx.Err(), s.Err()); {
	case err != nil:
		return answer, err
	case job.Tool == "":
		served.State = wire.ServerAnswered
		return answer, nil
	case s.digests[job.Tool] != job.Digest:
		served.State = wire.ServerChanged
		return answer, nil
	}
	served.Called = true
	answer, err = s.Call(ctx, job.Tool, job.Arguments)
	if served.State = wire.ServerAnswered; answer.Failed {
		served.State = wire.ServerRefused
	}
	return answer, err
}

func (s *server) list(ctx context.Context, host *wire.Agent) error {
	tools, err := s.Tools(ctx)
	if err != nil {
		return err
	}
	s.digests = map[string]string{}
	for _, tool := range tools {
		if _, twice := s.digests[tool.Name]; twice {
			return fmt.Errorf("it lists two tools named %q", tool.Name)
		}
		s.digests[tool.Name] = tool.Digest()
	}
	text, err := json.Marshal(tools)
	if err != nil || len(text) > wire.MaxToolsBytes {
		return fmt.Errorf("its list of tools is longer than %d MiB", wire.MaxToolsBytes>>20)
	}
	return host.SendFile(wire.ToolsName, bytes.NewReader(text))
}

// giveUp kills a server that has failed, and notes how that came about.
func (w *watch) giveUp(why error) {
	s, served := w.server, &w.result.Served
	if errors.Is(why, mcpclient.ErrClosed) {
		awaitDeath(s.pid)
	}
	w.reap()
	if w.measure(); errors.Is(why, mcpclient.ErrFlood) {
		w.hit(wire.LimitOutput)
	}
	if s.exited {
		if w.result.ExitCode = s.exitCode; w.failedForMemory() {
			w.hit(wire.LimitMemory)
		}
	} else if w.result.Limit == "" && !w.result.Interrupted {
		served.Fault = why.Error()
	}
	w.killServer()
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	served.State, served.LastWords = "", s.LastWords(ctx)
}

// fitPictures encodes an answer's pictures afresh, as any that leave a box are.
func fitPictures(answer *mcpclient.Answer) (pictures []wire.Picture) {
	if len(answer.Pictures) > wire.MaxPictures {
		answer.Pictures = answer.Pictures[:wire.MaxPictures]
		answer.Omit(fmt.Sprintf("the pictures after the first %d", wire.MaxPictures))
	}
	room := wire.MaxPictureBytes
	for i, encoded := range answer.Pictures {
		picture, err := extract.Picture(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)), "", room/(len(answer.Pictures)-i))
		if err != nil {
			answer.Omit("a picture that could not be decoded")
			continue
		}
		pictures, room = append(pictures, picture), room-len(picture.Data)
	}
	return pictures
}
