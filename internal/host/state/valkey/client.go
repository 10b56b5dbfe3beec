// Package valkey keeps state in a Valkey or Redis server, for replicas to share. It
// trusts whoever can write that server, but not that the server remembers: each
// operation proves that nothing which this process has seen there has gone since.
package valkey

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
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

// leap is the least by which the count of writes jumps when another server takes the
// store over. It is more than a failover could lose.
const leap = 1 << 32

//go:embed store.lua
var source string

// Options say where the store is, and who this process is to it.
type Options struct {
	// URL is valkey://[[USER]:PASSWORD@]HOST[:PORT][/DB], or valkeys:// for TLS.
	// redis:// and rediss:// mean the same.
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
	options    Options
	connection atomic.Pointer[connection]
	script     *valkey.Lua
	id         string
	copy       state.Copy
	view       atomic.Pointer[view]

	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	mu sync.Mutex
	// seen is what this process knows that the store once held.
	seen witness
	// placed has the expiry of each key that this replica holds.
	placed map[string]time.Time
}

// Open connects, and gives the store whatever the home knows and it does not.
func Open(ctx context.Context, options Options) (*Client, error) {
	option, err := dialOptions(options)
	if err != nil {
		return nil, err
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	c := &Client{
		options: options, script: valkey.NewLuaScript(source), id: strings.ToLower(rand.Text()[:16]),
		copy: state.CopyIn(options.Home, options.Now), placed: map[string]time.Time{},
	}
	if c.seen, err = loadWitness(options.Home); err != nil {
		return nil, err
	}
	connected, err := dial(option)
	if err != nil {
		return nil, err
	}
	c.connection.Store(connected)
	c.life, c.end = context.WithCancel(context.Background())
	c.tasks.Go(func() { c.renew(option) })
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("the shared state at %s: %w", option.InitAddress[0], err)
	}
	return c, nil
}

// Store is the state behind c.
func (c *Client) Store() state.Store {
	return state.Store{Revocations: c, Marks: c, Nonces: c, Rates: c, Sessions: c, Dockets: c, Replicas: c}
}

// Close tells the other replicas that this one has gone.
func (c *Client) Close() {
	c.end()
	c.tasks.Wait()
	if c.options.Serves {
		_, _ = c.do(context.Background(), "leave", c.id) // or else its lease runs out
	}
	_ = c.saveWitness() // the last one is at most a second old
	c.connection.Load().Close()
}

// The store's own refusals.
var (
	errLost      = errors.New("the shared state has lost data, and is about to be restored")
	errRestoring = errors.New("the shared state is being restored from the replicas")
	errMoved     = errors.New("the shared state has moved to another server")
)

// do is the one way to the store. It runs an operation of store.lua.
func (c *Client) do(ctx context.Context, op string, arguments ...any) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	seen := c.seen
	c.mu.Unlock()
	texts := []string{op, seen.Generation, strconv.FormatInt(seen.Writes, 10), text(c.options.Now()), text(settleFor), text(awaitFor), text(int64(leap))}
	for _, argument := range arguments {
		texts = append(texts, text(argument))
	}
	timed, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := c.script.Exec(timed, c.connection.Load().Client, []string{metaKey}, texts).AsStrSlice()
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
	switch {
	case op == "join" && answer[1] != c.seen.Generation:
		c.seen.Generation, c.seen.Writes = answer[1], writes
	case c.seen.Generation != seen.Generation:
	case c.seen.Writes-writes > leap/2, writes-c.seen.Writes > leap/2 && c.seen.Writes != seen.Writes:
		// Answers of the old server and of the new have crossed, so the new one has
		// not been asked whether it has the old one's last write.
		return nil, &state.UnavailableError{Cause: errMoved}
	default:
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
