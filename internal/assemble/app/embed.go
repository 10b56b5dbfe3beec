package app

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"cofferdam/tools"
)

// Handler is the HTTP routes, for another program's server. Close ends its requests.
func (a *App) Handler() (http.Handler, error) {
	handler, stop, err := a.Server.Handler(a.started.Listening())
	if err == nil {
		a.atClose(func() error {
			stop()
			return nil
		})
	}
	return handler, err
}

// Call is Server.Call, which Close ends and waits for.
func (a *App) Call(ctx context.Context, token, tool string, arguments json.RawMessage) (tools.Result, error) {
	a.mu.Lock()
	open := a.life.Err() == nil
	if open {
		a.calls.Add(1)
		defer a.calls.Done()
	}
	a.mu.Unlock()
	if !open {
		return tools.Result{}, errors.New("the server is closed")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	return a.Server.Call(ctx, token, tool, arguments)
}
