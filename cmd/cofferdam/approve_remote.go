//go:build linux && (amd64 || arm64)

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/questions"
	"cofferdam/server"
)

// A remoteDesk is a running server's. There the token says who the person is.
type remoteDesk struct{ remote }

func (d remoteDesk) List(ctx context.Context, _ questions.Person) (waiting []questions.Question, err error) {
	err = d.request(ctx, http.MethodGet, "", nil, &waiting)
	return waiting, err
}

func (d remoteDesk) Get(ctx context.Context, _ questions.Person, id string) (q questions.Question, err error) {
	err = d.request(ctx, http.MethodGet, "/"+url.PathEscape(id), nil, &q)
	return q, err
}

func (d remoteDesk) Answer(ctx context.Context, _ questions.Person, id string, yes bool) error {
	return d.request(ctx, http.MethodPost, "/"+url.PathEscape(id), fmt.Appendf(nil, `{"allow":%t}`, yes), new(any))
}

func (d remoteDesk) request(ctx context.Context, method, path string, body []byte, result any) error {
	// People paste the URL that their client has.
	base := strings.TrimSuffix(strings.TrimSuffix(d.url.String(), "/"), listen.MCPPath)
	req, err := http.NewRequestWithContext(ctx, method, base+server.QuestionsPath+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+d.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := d.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		if err := json.NewDecoder(resp.Body).Decode(result); err != nil {
			return fmt.Errorf("%s does not answer as a cofferdam server: %w", base, err)
		}
		return nil
	}
	var failure struct{ Error struct{ Message string } }
	if json.NewDecoder(resp.Body).Decode(&failure) != nil || failure.Error.Message == "" {
		failure.Error.Message = "is that a cofferdam server with questions?"
	}
	return fmt.Errorf("%s answers %d: %s", base, resp.StatusCode, neutralize.Printable(failure.Error.Message))
}
