// Package valkey keeps state in a Valkey or Redis server, for replicas to share. It
// trusts whoever can write that server, but not that the server remembers: each
// operation proves that nothing which this process has seen there has gone since.
package valkey

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"cofferdam/internal/host/state"
)

// metaKey holds the layout's version. Every other key has the same prefix.
const metaKey = "cofferdam:1:meta"

// patience is how long one operation may take. With viewFor and the interval at which
// calls are judged again, it ends them within 2.5 seconds of the store being cut off.
const patience = 1500 * time.Millisecond

//go:embed store.lua
var source string

// Options say where the store is, and who this process is to it.
type Options struct {
	// URL is valkey://[[USER]:PASSWORD@]HOST[:PORT][/DB], or valkeys:// for TLS.
	URL string
	// RootCAs are the system's when nil.
	RootCAs *x509.CertPool
	// Home keeps a copy of the revocations, and what was last seen of the store.
	Home string
	// Serves makes this process a replica, which others reach at what PeerURL
	// returns. One that is not cannot hold a session.
	Serves  bool
	PeerURL func() string

	Log *slog.Logger
	Now func() time.Time
}

// A Client is one process's connection to the store. It is safe for concurrent use.
type Client struct {
	options Options
	valkey  valkey.Client
	script  *valkey.Lua
	id      string
	copy    state.Copy
	view    atomic.Pointer[view]

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	mu sync.Mutex
	// seen is what this process knows that the store once held.
	seen witness
	// placed has the expiry of each key that this replica holds.
	placed map[string]time.Time
}

// CheckURL returns an error, which never repeats a password, unless text can be Options.URL.
func CheckURL(text string) error {
	_, err := parseURL(text)
	return err
}

func parseURL(text string) (valkey.ClientOption, error) {
	u, err := url.Parse(text)
	if err == nil && (u.Scheme == "valkey" || u.Scheme == "valkeys") && u.Hostname() != "" && u.RawQuery == "" && u.Fragment == "" {
		if option, err := valkey.ParseURL(text); err == nil {
			return option, nil
		}
	}
	return valkey.ClientOption{}, errors.New("write it like valkeys://:PASSWORD@host:6379, or valkey:// for no TLS, with any special character in the password percent-encoded")
}

// Open connects, and gives the store whatever the home knows and it does not.
func Open(ctx context.Context, options Options) (*Client, error) {
	option, err := parseURL(options.URL)
	if err != nil {
		return nil, err
	}
	if option.TLSConfig != nil {
		option.TLSConfig.RootCAs, option.TLSConfig.MinVersion = options.RootCAs, tls.VersionTLS12
	}
	// A command is never sent twice, and a connection that has gone quiet is dropped.
	option.DisableRetry, option.DisableCache, option.ForceSingleClient = true, true, true
	option.Dialer.Timeout, option.ConnWriteTimeout, option.PipelineMultiplex = patience, patience, -1
	option.ReadBufferEachConn, option.WriteBufferEachConn = 32<<10, 32<<10

	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	c := &Client{
		options: options, script: valkey.NewLuaScript(source), id: strings.ToLower(rand.Text()[:16]),
		copy: state.CopyIn(options.Home, options.Now), placed: map[string]time.Time{},
	}
	if c.seen, err = loadWitness(options.Home); err != nil {
		return nil, err
	}
	if c.valkey, err = valkey.NewClient(option); err != nil {
		if c.valkey != nil {
			c.valkey.Close()
		}
		return nil, fmt.Errorf("cannot reach the shared state at %s: %w; check --state, its password, and --ca-file for TLS", option.InitAddress[0], err)
	}
	c.life, c.end = context.WithCancel(context.Background())
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("the shared state at %s: %w", option.InitAddress[0], err)
	}
	return c, nil
}

// Store is the state behind c.
func (c *Client) Store() state.Store {
	return state.Store{Revocations: c, Marks: c, Nonces: c, Rates: c, Sessions: c, Replicas: c}
}

// Close tells the other replicas that this one has gone.
func (c *Client) Close() {
	c.end()
	c.tasks.Wait()
	if c.options.Serves {
		_, _ = c.do(context.Background(), "leave", c.id) // or else its lease runs out
	}
	_ = c.saveWitness() // the last one is at most a second old
	c.valkey.Close()
}

// The store's own refusals.
var (
	errLost      = errors.New("the shared state has lost data, and is about to be restored")
	errRestoring = errors.New("the shared state is being restored from the replicas")
)

// do is the one way to the store. It runs an operation of store.lua.
func (c *Client) do(ctx context.Context, op string, arguments ...any) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	seen := c.seen
	c.mu.Unlock()
	texts := []string{op, seen.Generation, strconv.FormatInt(seen.Writes, 10), text(c.options.Now())}
	for _, argument := range arguments {
		texts = append(texts, text(argument))
	}
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := c.script.Exec(timed, c.valkey, []string{metaKey}, texts).AsStrSlice()
	switch {
	case err == nil && len(answer) > 0:
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && strings.HasSuffix(err.Error(), "LOST"):
		return nil, &state.UnavailableError{Cause: errLost}
	case err != nil && strings.HasSuffix(err.Error(), "RESTORING"):
		return nil, &state.UnavailableError{Cause: errRestoring}
	default:
		// The cause is flattened, or a timeout here would pass for the caller's own.
		return nil, &state.UnavailableError{Cause: errors.New(fmt.Sprint(err))}
	}

	writes, err := strconv.ParseInt(answer[0], 10, 64)
	c.mu.Lock()
	defer c.mu.Unlock()
	if op == "join" {
		c.seen.Generation, c.seen.Writes = answer[1], writes
	} else if c.seen.Generation == seen.Generation {
		c.seen.Writes = max(c.seen.Writes, writes)
	}
	return answer[1:], err
}

// text gives times and durations in milliseconds.
func text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case time.Time:
		return strconv.FormatInt(value.UnixMilli(), 10)
	case time.Duration:
		return strconv.FormatInt(max(value.Milliseconds(), 1), 10)
	}
	return fmt.Sprint(value)
}

// first is the only result of an operation that has at most one.
func first(answer []string, err error) (string, error) {
	if len(answer) == 0 {
		return "", err
	}
	return answer[0], err
}
