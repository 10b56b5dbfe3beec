package valkey

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/valkey-io/valkey-go"
)

// renewEvery is how long one connection is used. A failover moves the store's address
// and may leave the old primary running, either read-only or unaware, so only a new
// connection finds the new one. It is longer than patience, so that no operation is
// cut short, and shorter than lease, so that Revoke waits for a replica to follow.
const renewEvery = 2 * time.Second

// CheckURL returns an error, which never repeats a password, unless text can be Options.URL.
func CheckURL(text string) error {
	_, err := parseURL(text)
	return err
}

func parseURL(text string) (valkey.ClientOption, error) {
	u, err := url.Parse(text)
	if err == nil && u.Scheme != "unix" && u.Hostname() != "" && u.RawQuery == "" && u.Fragment == "" {
		if option, err := valkey.ParseURL(text); err == nil {
			return option, nil
		}
	}
	return valkey.ClientOption{}, errors.New("write it like valkeys://:PASSWORD@host:6379 or rediss://, or valkey:// or redis:// for no TLS, " +
		"with any special character in the password percent-encoded")
}

func dialOptions(options Options) (valkey.ClientOption, error) {
	option, err := parseURL(options.URL)
	if option.TLSConfig != nil {
		option.TLSConfig.RootCAs, option.TLSConfig.MinVersion = options.RootCAs, tls.VersionTLS12
	}
	// A command is never sent twice, and a connection that has gone quiet is dropped.
	option.DisableRetry, option.DisableCache, option.ForceSingleClient = true, true, true
	option.Dialer.Timeout, option.ConnWriteTimeout, option.PipelineMultiplex = patience, patience, -1
	option.ReadBufferEachConn, option.WriteBufferEachConn = 32<<10, 32<<10
	return option, err
}

// A connection dials again by itself if it breaks.
type connection struct{ valkey.Client }

func dial(option valkey.ClientOption) (*connection, error) {
	client, err := valkey.NewClient(option)
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, fmt.Errorf("cannot reach the shared state at %s: %w; check --state, its password, and --ca-file for TLS", option.InitAddress[0], err)
	}
	return &connection{client}, nil
}

// renew replaces the connection for as long as c lives, and keeps the one that it has
// while no other can be made. The library's own ConnLifetime would send commands twice.
func (c *Client) renew(option valkey.ClientOption) {
	var retired *connection
	for {
		select {
		case <-c.life.Done():
		case <-time.After(renewEvery):
		}
		if retired != nil {
			retired.Close()
			retired = nil
		}
		if c.life.Err() != nil {
			return
		}
		if fresh, err := dial(option); err == nil {
			retired = c.connection.Swap(fresh)
		}
	}
}
