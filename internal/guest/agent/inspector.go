package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/net/websocket"
)

// inspectorAddress is where Node listens, on the box's own loopback, once it has
// had SIGUSR1. The usual port is left to the code.
const (
	inspectorAddress = "127.0.0.1:19229"
	inspectorPort    = 19229
)

// terminateScript has V8 abandon whatever JavaScript it is running, which keeps
// the heap. It tries until it has asked, or until ctx ends.
func terminateScript(ctx context.Context) {
	for askInspector(ctx) != nil && ctx.Err() == nil {
		time.Sleep(peek)
	}
}

func askInspector(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+inspectorAddress+"/json/list", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var targets []struct{ ID string }
	if err := json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&targets); err != nil || len(targets) == 0 {
		return errors.Join(err, errors.New("the inspector has no target"))
	}
	config, err := websocket.NewConfig("ws://"+inspectorAddress+"/"+targets[0].ID, "http://"+inspectorAddress)
	if err != nil {
		return err
	}
	conn, err := config.DialContext(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := websocket.Message.Send(conn, `{"id":1,"method":"Runtime.terminateExecution"}`); err != nil {
		return err
	}
	<-ctx.Done() // leaving sooner would withdraw the request
	return nil
}
