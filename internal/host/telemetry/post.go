package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// newClient is for addresses that the operator chose, so it is not bound by the
// egress rules. It follows no redirect, which would carry the headers elsewhere.
func newClient() *http.Client {
	return &http.Client{
		Timeout:       postTimeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func isHTTP(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
}

type message struct {
	url, contentType string
	headers          map[string]string
	body             []byte
}

const attempts = 3

// post tries again, with growing pauses, while the fault may pass. Its error
// never holds the URL.
func post(ctx context.Context, client *http.Client, m message, pause time.Duration) error {
	for attempt := 1; ; attempt++ {
		status, err := postOnce(ctx, client, m)
		if err == nil && status/100 == 2 {
			return nil
		}
		mayPass := err != nil || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		} else if err == nil {
			err = fmt.Errorf("the receiver answered %d %s", status, http.StatusText(status))
		}
		if !mayPass || attempt == attempts {
			return err
		}
		select {
		case <-time.After(pause * time.Duration(attempt)):
		case <-ctx.Done():
			return err
		}
	}
}

func postOnce(ctx context.Context, client *http.Client, m message) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.url, bytes.NewReader(m.body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", m.contentType)
	for name, value := range m.headers {
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	// Reading a short reply to its end lets the connection be used again.
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10)
	return response.StatusCode, nil
}
