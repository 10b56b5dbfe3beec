package browser

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

var errGone = errors.New("the browser ended")

// A message is a command, its answer or an event of the DevTools protocol.
type message struct {
	ID      int             `json:"id,omitempty"`
	Session string          `json:"sessionId,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *struct {
		Message string `json:"message"`
	} `json:"error,omitempty"`
}

type object = map[string]any

// devtools speaks that protocol over Chromium's two pipes, where a zero byte ends each message.
type devtools struct {
	gone chan struct{}

	sending sync.Mutex
	out     io.Writer

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan message
}

func newDevtools(out io.Writer) *devtools {
	return &devtools{out: out, gone: make(chan struct{}), waiting: map[int]chan message{}}
}

// listen hands out answers and events until in ends. onEvent must not wait for an answer.
func (d *devtools) listen(in io.Reader, onEvent func(message)) {
	defer close(d.gone)
	for reader := bufio.NewReaderSize(in, 64<<10); ; {
		data, err := reader.ReadBytes(0)
		if err != nil {
			return
		}
		var m message
		if json.Unmarshal(data[:len(data)-1], &m) != nil {
			continue
		}
		if m.ID == 0 {
			onEvent(m)
			continue
		}
		d.mu.Lock()
		answer := d.waiting[m.ID]
		delete(d.waiting, m.ID)
		d.mu.Unlock()
		if answer != nil {
			answer <- m
		}
	}
}

// call sends a command to a tab, or with no session to the browser, and decodes its answer into result unless that is nil.
func (d *devtools) call(ctx context.Context, session, method string, params object, result any) error {
	answer := make(chan message, 1)
	d.mu.Lock()
	d.lastID++
	command := object{"id": d.lastID, "method": method}
	d.waiting[d.lastID] = answer
	d.mu.Unlock()
	if session != "" {
		command["sessionId"] = session
	}
	if params != nil {
		command["params"] = params
	}
	data, err := json.Marshal(command)
	if err != nil {
		return err
	}
	d.sending.Lock()
	_, err = d.out.Write(append(data, 0))
	d.sending.Unlock()
	if err != nil {
		return errGone
	}
	select {
	case m := <-answer:
		if m.Error != nil {
			return fmt.Errorf("%s: %s", method, m.Error.Message)
		} else if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-d.gone:
		return errGone
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
