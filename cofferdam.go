// Package cofferdam runs the server inside another Go program. It trusts that
// program, and checks each call's token as the transports do.
//
// The program needs the cofferdam-guest of this version, beside it or on PATH, and a
// token from `cofferdam token new`. It can then make calls itself with [Server.Call],
// or serve MCP clients with [Server.Handler]. Either way the policy, the limits and
// the audit log are those of `cofferdam serve` on the same home.
//
// This package is the only Go API that later versions keep. The module's other
// packages change freely.
package cofferdam

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"cofferdam/internal/assemble/app"
	"cofferdam/internal/host/config"
	"cofferdam/tools"
)

// Options say where a Server keeps its files. All else is in the home's cofferdam.toml.
type Options struct {
	// Home holds the config, the keys and the audit log, and Cache the guest images.
	// Each is the XDG folder that the command uses when it is empty.
	Home, Cache string
	// Log gets the server's log. Nil discards it.
	Log *slog.Logger
}

// A Result is a call's answer, capped and neutralized as for an MCP client:
//
//   - Text is what a model would read.
//   - Images are the pictures that follow it, each with its MIME and Data.
//   - Meta is what a client gets as _meta["cofferdam/call"]. Its Outcome is "ok",
//     "failed", "invalid", "denied", "limit", "busy" or "error", and its CallID finds
//     the call in the audit log.
type Result = tools.Result

// A Server is a running Cofferdam. It is safe for concurrent use.
type Server struct {
	app     *app.App
	handler http.Handler
}

// Open starts a Server, which runs until Close whatever becomes of ctx. Boxes are made
// in the background, so the first call may wait for the guest image to be built.
func Open(ctx context.Context, options Options) (*Server, error) {
	places, err := config.Locate(options.Home, options.Cache)
	if err != nil {
		return nil, err
	}
	settings, err := config.Load(places, config.Flags{})
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	running, err := app.Start(settings, app.Options{Version: "embedded", Log: options.Log})
	if err != nil {
		return nil, err
	}
	handler, err := running.Handler()
	if err != nil {
		return nil, errors.Join(err, running.Close())
	}
	return &Server{running, handler}, nil
}

// Call makes one call as the token's subject. How it went is in the Result: an
// error means that the token was refused, or that nothing could be tried. Nobody
// can be asked for approval, so a call that needs it is denied. Ending ctx kills
// the call's box.
func (s *Server) Call(ctx context.Context, token, tool string, arguments map[string]any) (Result, error) {
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return Result{}, fmt.Errorf("the arguments cannot be written as JSON: %w", err)
	}
	return s.app.Call(ctx, token, tool, encoded)
}

// Handler serves /mcp and the other routes, and must be mounted at "/". Off
// loopback the config needs public_url, and TLS or behind_proxy. The listener is
// the program's, so the limits on connections and headers are too.
func (s *Server) Handler() http.Handler { return s.handler }

// Close ends the calls under way and every session, and closes the audit log.
func (s *Server) Close() error { return s.app.Close() }
