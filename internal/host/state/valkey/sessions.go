package valkey

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"cofferdam/internal/host/state"
)

// Claim implements state.Sessions. Its cap counts the sessions of every replica.
func (c *Client) Claim(ctx context.Context, s state.Session, most int) (state.SessionClaim, error) {
	held, err := c.keepSession(ctx, s, c.id, most)
	if len(held) > 0 {
		return nil, &state.CapError{Held: slices.Sorted(slices.Values(held[1:]))}
	} else if err != nil {
		return nil, err
	}
	return &claim{c, s}, nil
}

// keepSession takes an empty most for no cap. At the cap it returns a word, and then the names.
func (c *Client) keepSession(ctx context.Context, s state.Session, holder string, most any) (held []string, err error) {
	record, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	return c.do(ctx, "keepSession", state.Digest(s.Subject), s.ID, holder, string(record), most, state.EndedFor)
}

// List implements state.Sessions.
func (c *Client) List(ctx context.Context, subject string) ([]state.Session, error) {
	answer, err := c.do(ctx, "sessions", subjectKey(subject))
	if err != nil {
		return nil, err
	}
	all := make([]state.Session, len(answer))
	for i, each := range answer {
		if err := json.Unmarshal([]byte(each[1:]), &all[i]); err != nil {
			return nil, err
		}
		if each[0] != 'h' && all[i].Ended == "" {
			all[i].Ended = state.HolderDied
		}
	}
	return state.Prune(all, c.options.Now(), func(s state.Session) {
		_, _ = c.do(ctx, "dropSession", state.Digest(s.Subject), s.ID) // the next listing tries again
	}), nil
}

// Dismiss implements state.Sessions.
func (c *Client) Dismiss(ctx context.Context, s state.Session) error {
	_, err := c.do(ctx, "dismiss", state.Digest(s.Subject), s.ID)
	return err
}

type claim struct {
	client *Client
	latest state.Session
}

func (c *claim) Update(ctx context.Context, s state.Session) error {
	c.latest = s
	_, err := c.client.keepSession(ctx, s, c.client.id, "")
	return err
}

// Dismissed also puts back a record that the store has lost.
func (c *claim) Dismissed(ctx context.Context) (bool, error) {
	answer, err := first(c.client.do(ctx, "dismissed", state.Digest(c.latest.Subject), c.latest.ID))
	if answer == "missing" {
		err = c.Update(ctx, c.latest)
	}
	return answer == "yes", err
}

// Release goes on trying, or the session would count for as long as its replica lives.
func (c *claim) Release(ctx context.Context, s state.Session) error {
	_, err := c.client.keepSession(ctx, s, "", "")
	if err != nil && c.client.life.Err() == nil {
		c.client.tasks.Go(func() {
			for failed := true; failed && c.client.life.Err() == nil; time.Sleep(beatEvery) {
				_, err := c.client.keepSession(c.client.life, s, "", "")
				failed = err != nil
			}
		})
	}
	return err
}
