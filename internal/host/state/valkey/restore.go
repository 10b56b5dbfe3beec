package valkey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/host/state"
)

const (
	// beatEvery is how often a replica says that it lives, and lease how long that holds.
	beatEvery = 250 * time.Millisecond
	lease     = 5 * time.Second
	// A store that is found empty, or on another server, refuses calls for settleFor, in
	// which a replica that knows better can say so. It goes on refusing until every
	// replica that was last seen alive has joined again, but for awaitFor at most.
	settleFor = 4 * beatEvery
	awaitFor  = 30 * time.Second
	// batch keeps one operation's arguments within what Lua can take.
	batch = 1000
)

// A keeper keeps the store and the home's copy of the revocations alike. One
// goroutine has it.
type keeper struct {
	*Client
	// joined says that this generation of the store has been given all that the home knows.
	joined bool
	// known are the revocations that both have. Copied is the store's count of them,
	// and changed the time of the home's last, as of then.
	known   map[string]bool
	copied  string
	changed time.Time
	saved   witness
	savedAt time.Time
}

func (c *Client) start(ctx context.Context) error {
	if err := c.checkSettings(ctx); err != nil {
		return err
	}
	k := &keeper{Client: c}
	if err := k.tend(ctx); err != nil {
		return err
	}
	if c.options.Serves {
		c.tasks.Go(k.run)
	}
	// A new store is ready in a moment. One that awaits others may take too long.
	for range 3 * settleFor / beatEvery {
		if _, err := c.Revoked(ctx, ""); !errors.Is(err, errRestoring) {
			break
		}
		time.Sleep(beatEvery)
	}
	return nil
}

// checkSettings refuses a store that splits its keys, or would drop single ones, since
// nothing could notice that. Not every provider lets its settings be read.
func (c *Client) checkSettings(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	store := c.connection.Load()
	info, err := store.Do(ctx, store.B().Info().Build()).ToString()
	has := func(line string) bool { return strings.Contains(info, "\n"+line+"\r") }
	switch {
	case err != nil:
		c.options.Log.Warn("cannot check that the shared state is no cluster and has maxmemory-policy noeviction, nor notice every write that a failover loses; allow its user INFO", "error", err)
	case has("cluster_enabled:1"):
		return errors.New("it is in cluster mode, which is not supported; use one primary with cluster mode disabled")
	case has("redis_mode:sentinel") || has("server_mode:sentinel"):
		return errors.New("it is a Sentinel; give an address that always leads to the primary")
	case !has("maxmemory:0") && !has("maxmemory_policy:noeviction"):
		return errors.New("it may evict keys, and so forget a revocation; set maxmemory-policy noeviction")
	case has("aof_enabled:0"):
		c.options.Log.Warn("the shared state will lose data when it restarts; set appendonly yes and appendfsync always")
	}
	return nil
}

func (k *keeper) run() {
	var failing bool
	for {
		select {
		case <-k.life.Done():
			return
		case <-time.After(beatEvery):
		}
		err := k.tend(k.life)
		if errors.Is(err, errLost) {
			err = k.tend(k.life)
		}
		switch {
		case err != nil && !failing && k.life.Err() == nil:
			k.options.Log.Error("the shared state cannot be used, so calls are refused", "error", err)
		case err == nil && failing:
			k.options.Log.Info("the shared state is back")
		}
		failing = err != nil
	}
}

func (k *keeper) tend(ctx context.Context) (err error) {
	defer func() {
		if k.joined = k.joined && !errors.Is(err, errLost); err != nil {
			// The store that comes back may have reached the same count by other revocations.
			k.copied = "0"
			k.view.Store(nil)
		}
	}()
	if !k.joined {
		if err := k.join(ctx); err != nil {
			return err
		}
	}
	if k.options.Serves {
		count, err := k.beat(ctx)
		if err != nil {
			return err
		}
		if count != k.copied || !k.copy.Changed().Equal(k.changed) {
			if err := k.exchangeRevocations(ctx); err != nil {
				return err
			}
			k.copied = count
			if _, err := k.beat(ctx); err != nil {
				return err
			}
		}
	}
	if now := k.witness(); now.Generation != k.saved.Generation || !reflect.DeepEqual(now, k.saved) && time.Since(k.savedAt) > time.Second {
		if err := k.saveWitness(); err != nil {
			return err
		}
		k.saved, k.savedAt = now, time.Now()
	}
	return nil
}

func (k *keeper) beat(ctx context.Context) (revocations string, err error) {
	asked := time.Now()
	answer, err := k.do(ctx, "beat", k.id, k.witness().Home, k.options.PeerURL(), lease, k.copied)
	if err != nil {
		return "", err
	}
	if answer[0] == k.copied && answer[1] == "all" {
		k.view.Store(&view{revoked: k.known, until: asked.Add(viewFor)})
	}
	k.joined = k.joined && answer[1] != "awaited"
	k.mu.Lock()
	defer k.mu.Unlock()
	k.seen.Peers = slices.Compact(slices.Sorted(slices.Values(answer[2:])))
	return answer[0], nil
}

// join takes the store's generation, or founds a new one if the store has less than
// this home has seen there. Then it gives the store what the home knows.
func (k *keeper) join(ctx context.Context) error {
	was := k.witness()
	arguments := []any{state.PrivateFor, state.NonceLife, was.Home}
	for _, home := range was.Peers {
		arguments = append(arguments, home)
	}
	generation, err := first(k.do(ctx, "join", arguments...))
	if err != nil {
		return err
	}
	if was.Generation != "" && was.Generation != generation {
		k.options.Log.Warn("the shared state has been founded anew; if it lost data, every subject counts as private for an hour")
	}
	k.known, k.copied = map[string]bool{}, "0"
	if err := k.exchangeRevocations(ctx); err != nil {
		return err
	}
	// Until that is done, a later start must still take this for a home that is new to it.
	if was.Generation == "" {
		if err := k.carryMarks(ctx); err != nil {
			k.mu.Lock()
			k.seen = was
			k.mu.Unlock()
			return fmt.Errorf("carrying over this home's private marks: %w", err)
		}
	}
	if k.options.Serves {
		if _, err := k.beat(ctx); err != nil {
			return err
		}
		if err := k.placeAgain(ctx); err != nil {
			return err
		}
	}
	_, err = k.do(ctx, "joined", was.Home)
	k.joined = err == nil
	return err
}

// exchangeRevocations gives each side those of the other that are new.
func (k *keeper) exchangeRevocations(ctx context.Context) error {
	changed := k.copy.Changed()
	ours, err := k.copy.Revoked()
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(k.unknown(ours), batch) {
		arguments := make([]any, len(keys))
		for i, key := range keys {
			arguments[i] = key
		}
		if _, err := k.do(ctx, "revoke", arguments...); err != nil {
			return err
		}
	}
	theirs, err := k.do(ctx, "revocations")
	if err != nil {
		return err
	}
	if err := k.copy.Keep(k.unknown(theirs)); err != nil {
		return fmt.Errorf("keeping a copy of the revocations: %w", err)
	}
	k.known = maps.Clone(k.known) // A view has the old one.
	for _, key := range slices.Concat(ours, theirs) {
		k.known[key] = true
	}
	k.changed = changed
	return nil
}

func (k *keeper) unknown(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return k.known[key] })
}

func (k *keeper) carryMarks(ctx context.Context) error {
	marks, err := k.copy.Marks()
	do := func(op string, arguments ...any) {
		if err == nil {
			_, err = k.do(ctx, op, arguments...)
		}
	}
	for _, m := range marks {
		if !m.PrivateUntil.IsZero() {
			do("markPrivate", m.Key, m.Subject, m.PrivateUntil, 0)
		}
		for _, host := range m.Despite {
			do("approve", m.Key, m.Subject, host, true, "", state.MaxHosts)
		}
		for host, until := range m.Unlisted {
			do("approve", m.Key, m.Subject, host, false, until, state.MaxHosts)
		}
	}
	return err
}

func (k *keeper) placeAgain(ctx context.Context) error {
	k.mu.Lock()
	placed := maps.Clone(k.placed)
	k.mu.Unlock()
	for key, expires := range placed {
		if _, err := k.do(ctx, "place", key, k.id, expires.Sub(k.options.Now())); err != nil {
			return err
		}
	}
	return nil
}
