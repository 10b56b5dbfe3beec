package app

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"cofferdam/auth"
	"cofferdam/server"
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

// Call is a transport with no protocol: it checks the token, puts a refusal on
// record, and hands the call to the pipeline. Close ends it.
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

	began := time.Now()
	caller, err := a.verifier.Verify(ctx, token)
	if err != nil {
		refusal := server.Refusal{Reason: "unavailable", Detail: err.Error(), Remote: "embedded"}
		if e, ok := errors.AsType[*auth.TokenError](err); ok {
			refusal.Reason, refusal.Subject, refusal.TokenID = e.Reason, e.Subject, e.TokenID
		}
		a.refused(refusal)
		return tools.Result{}, err
	}
	return a.tools.Call(ctx, tools.Request{Caller: caller, AuthTime: time.Since(began), Tool: tool, Arguments: arguments}), nil
}
