package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

// A scripted Worker does whatever its function does.
type scripted func(Job) Result

func (scripted) Settle()                      {}
func (scripted) Wake(time.Time, []byte) error { return nil }
func (s scripted) Work(job Job) Result        { return s(job) }

// connect returns a Host whose real Agent has been woken.
func connect(t *testing.T, work func(*Agent, *Run) Result) *Host {
	t.Helper()
	near, far := net.Pipe()
	host, agent, served := NewHost(near), NewAgent(far), make(chan struct{})
	go func() {
		defer close(served)
		_ = agent.Serve(scripted(func(job Job) Result { return work(agent, job.Run) }))
	}()
	t.Cleanup(func() { host.Close(); <-served })
	if err := host.Wake(t.Context()); err != nil {
		t.Fatal(err)
	}
	return host
}

func step(code string) Call {
	return Call{Job: Job{Run: &Run{Session: true, Code: code}}, MaxOutput: 100}
}

func TestOnlyASessionsBoxTakesAnotherJob(t *testing.T) {
	once, rehearsal := Call{Job: Job{Run: &Run{}}}, Call{Job: Job{Run: &Run{}, Rehearsal: true}}
	for name, c := range map[string]struct {
		first, second Call
		taken         bool
	}{
		"a session's next call":       {step(""), step(""), true},
		"a session after a rehearsal": {rehearsal, step(""), true},
		"a session after a call":      {once, step(""), false},
		"a call after a call":         {once, once, false},
		"a call after a session":      {step(""), once, false},
		"a rehearsal after a session": {step(""), rehearsal, false},
		"a document after a session":  {step(""), Call{}, false},
	} {
		host := connect(t, func(*Agent, *Run) Result { return Result{} })
		_, first := host.Do(t.Context(), c.first)
		if _, second := host.Do(t.Context(), c.second); first != nil || (second == nil) != c.taken {
			t.Errorf("%s: got %v, then %v", name, first, second)
		}
	}
}

func TestAnInterruptReachesItsOwnJobAlone(t *testing.T) {
	host := connect(t, func(a *Agent, run *Run) Result {
		switch run.Code {
		case "flood":
			a.Stdout(make([]byte, 1000))
			a.Flush()
			<-a.Interrupt()
		case "wait":
			<-a.Interrupt()
		}
		select {
		case <-a.Interrupt():
			return Result{Interrupted: true}
		default:
			return Result{}
		}
	})
	now := make(chan struct{})
	close(now)
	for range 100 {
		for _, code := range []string{"wait", "end at once"} {
			call := step(code)
			call.Interrupt = now
			if r, err := host.Do(t.Context(), call); err != nil || code == "wait" && !r.Interrupted {
				t.Fatalf("%s: %+v, %v", code, r, err)
			}
		}
		var kept bytes.Buffer
		flood := step("flood")
		flood.Stdout = &kept
		if r, err := host.Do(t.Context(), flood); err != nil || r.Limit != LimitOutput || kept.Len() != 100 {
			t.Fatalf("a flood: %+v, %v, %d bytes", r, err, kept.Len())
		}
		if r, err := host.Do(t.Context(), step("")); err != nil || r.Interrupted || r.Limit != "" {
			t.Fatalf("the next job: %+v, %v", r, err)
		}
	}
}

func TestEachCallOfASessionHasItsOwnNetwork(t *testing.T) {
	var last net.Conn
	host := connect(t, func(a *Agent, _ *Run) Result {
		if last != nil {
			if _, err := last.Write([]byte("late")); err == nil {
				return Result{Failure: "a connection outlived its call"}
			}
		}
		last, _ = a.Dial()
		greeting := make([]byte, 2)
		_, _ = io.ReadFull(last, greeting)
		a.Stdout(greeting)
		return Result{}
	})
	for i := 10; i < 60; i++ {
		var heard strings.Builder
		call := step("")
		call.Stdout = &heard
		call.Network = func(conn net.Conn) {
			// It is still writing when the call ends.
			for err := error(nil); err == nil; {
				_, err = fmt.Fprint(conn, i)
			}
		}
		if r, err := host.Do(t.Context(), call); err != nil || r.Failure != "" || heard.String() != fmt.Sprint(i) {
			t.Fatalf("call %d heard %q: %+v, %v", i, &heard, r, err)
		}
	}
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("a fault") }

func TestAPanicEndsOnlyItsCall(t *testing.T) {
	for name, spoil := range map[string]func(*Call){
		"output":  func(c *Call) { c.Stdout = panickingWriter{} },
		"file":    func(c *Call) { c.Save = func(string) (io.WriteCloser, error) { panic("a fault") } },
		"network": func(c *Call) { c.Network = func(net.Conn) { panic("a fault") } },
		"nothing": func(*Call) {},
	} {
		host := connect(t, func(a *Agent, _ *Run) Result {
			a.Stdout([]byte("x"))
			_ = a.SendFile("f", strings.NewReader(""))
			if conn, err := a.Dial(); err == nil {
				_, _ = io.ReadAll(conn)
			}
			return Result{}
		})
		call := step("")
		call.Save = func(string) (io.WriteCloser, error) { return &countingSink{}, nil }
		spoil(&call)
		_, err := host.Do(t.Context(), call)
		var fault *PanicError
		if name == "nothing" && err != nil || name != "nothing" && (!errors.As(err, &fault) || !errors.Is(err, ErrProtocol)) {
			t.Errorf("with a panic in %s: %v", name, err)
		}
	}
}
