package valkey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"cofferdam/internal/host/state"
)

// MarkPrivate implements state.Marks. Its step spares a run of reads a write each.
func (c *Client) MarkPrivate(ctx context.Context, who state.Identity) error {
	_, err := c.do(ctx, "markPrivate", who.Key(), who.Subject, c.options.Now().Add(state.PrivateFor), time.Second)
	return err
}

// Approve implements state.Marks.
func (c *Client) Approve(ctx context.Context, who state.Identity, yes state.Approval) error {
	var until any = ""
	if yes.Unlisted {
		until = c.options.Now().Add(state.UnlistedFor)
	}
	full, err := first(c.do(ctx, "approve", who.Key(), who.Subject, yes.Host, yes.Despite, until, state.MaxHosts))
	if full != "" {
		return state.ErrTooManyHosts
	}
	return err
}

// Check implements state.Marks.
func (c *Client) Check(ctx context.Context, who state.Identity) (s state.Standing, err error) {
	answer, err := c.do(ctx, "check", who.Key())
	slices.Sort(answer)
	for _, each := range answer {
		switch each[0] {
		case 'p':
			s.Private = true
		case 'd':
			s.Despite = append(s.Despite, each[1:])
		case 'u':
			s.Unlisted = append(s.Unlisted, each[1:])
		}
	}
	return s, err
}

// Reset implements state.Marks.
func (c *Client) Reset(ctx context.Context, subject string) (forgotten []state.Forgotten, err error) {
	subjects, err := c.do(ctx, "reset", subjectKey(subject))
	for _, each := range subjects {
		// One with no record of its own was private because the store lost data.
		forgotten = append(forgotten, state.Forgotten{Subject: cmp.Or(each, subject, "every subject")})
	}
	return forgotten, err
}

// subjectKey is empty for everyone.
func subjectKey(subject string) string {
	if subject == "" {
		return ""
	}
	return state.Digest(subject)
}

// Spend implements state.Nonces. After a loss, the nonces from before it have expired.
func (c *Client) Spend(ctx context.Context, nonce string, expires time.Time) error {
	switch verdict, err := first(c.do(ctx, "spend", state.Digest(nonce), expires)); verdict {
	case "expired":
		return state.ErrExpired
	case "spent":
		return state.ErrSpent
	default:
		return err
	}
}

// Self implements state.Replicas.
func (c *Client) Self() string { return c.id }

// Peer implements state.Replicas.
func (c *Client) Peer(ctx context.Context, id string) (url string, live bool, err error) {
	answer, err := c.do(ctx, "peer", id)
	url, err = first(answer, err)
	return url, len(answer) > 0, err
}

// Place implements state.Replicas.
func (c *Client) Place(ctx context.Context, key string, ttl time.Duration) (string, error) {
	key = state.Digest(key)
	holder, err := first(c.do(ctx, "placeNew", key, c.id, ttl))
	if holder == c.id {
		now := c.options.Now()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.placed[key] = now.Add(ttl); len(c.placed)%batch == 0 {
			maps.DeleteFunc(c.placed, func(_ string, expires time.Time) bool { return now.After(expires) })
		}
	}
	return holder, err
}

// Vacate implements state.Replicas.
func (c *Client) Vacate(ctx context.Context, key string) error {
	key = state.Digest(key)
	c.mu.Lock()
	delete(c.placed, key)
	c.mu.Unlock()
	_, err := c.do(ctx, "unplace", key, c.id)
	return err
}

// Locate implements state.Replicas.
func (c *Client) Locate(ctx context.Context, key string) (string, error) {
	return first(c.do(ctx, "locate", state.Digest(key)))
}

// Publish implements state.Replicas.
func (c *Client) Publish(ctx context.Context, id string, description []byte, until time.Time) error {
	_, err := c.do(ctx, "publish", state.Digest(id), string(description), until)
	return err
}

// Tokens implements state.Replicas.
func (c *Client) Tokens(ctx context.Context) (descriptions [][]byte, err error) {
	answer, err := c.do(ctx, "tokens")
	for _, each := range answer {
		descriptions = append(descriptions, []byte(each))
	}
	return descriptions, err
}
