package questions

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/host/state"
)

// docketVersion is the "v" of a docket.
const docketVersion = 1

// A docket is one identity's open questions, the oldest first. It is what replicas
// share, so it has nothing that a call read or wrote.
type docket struct {
	V       int            `json:"v"`
	Owner   state.Identity `json:"owner"`
	Entries []entry        `json:"entries"`
}

// An entry goes when its answer is used, or when it lapses.
type entry struct {
	ID string `json:"id"`
	// About is a keyed digest of all that a yes is bound to.
	About string `json:"about"`
	// Holder is the replica whose home has the question itself.
	Holder  string    `json:"holder,omitempty"`
	Expires time.Time `json:"expires"`
	// Claimed says that a person has answered. Answer follows once that is on record.
	Claimed bool    `json:"claimed,omitempty"`
	Answer  *Answer `json:"answer,omitempty"`
}

func (d *docket) find(id string) *entry {
	if i := slices.IndexFunc(d.Entries, func(e entry) bool { return e.ID == id }); i >= 0 {
		return &d.Entries[i]
	}
	return nil
}

func (d *docket) about(digest string) *entry {
	if i := slices.IndexFunc(d.Entries, func(e entry) bool { return e.About == digest }); i >= 0 {
		return &d.Entries[i]
	}
	return nil
}

func (d *docket) remove(id string) {
	d.Entries = slices.DeleteFunc(d.Entries, func(e entry) bool { return e.ID == id })
}

// A seal keeps whoever can only write a shared store from making up a yes, and whoever
// can only read it from testing guesses at what was asked.
type seal []byte

func (d *Desk) seal() (seal, error) {
	if d.config.Secret == nil {
		return nil, nil
	}
	return d.config.Secret("questions")
}

func (s seal) of(purpose, text string) string {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(purpose + " " + text))
	return hex.EncodeToString(mac.Sum(nil))
}

// open returns what has not lapsed. A docket that is damaged, or was sealed with another
// key, counts as empty, which allows nothing.
func (s seal) open(stored string, now time.Time) (d docket) {
	mark, text, _ := strings.Cut(stored, " ")
	if !hmac.Equal([]byte(mark), []byte(s.of("docket", text))) || json.Unmarshal([]byte(text), &d) != nil || d.V != docketVersion {
		return docket{}
	}
	d.Entries = slices.DeleteFunc(d.Entries, func(e entry) bool { return !now.Before(e.Expires) })
	return d
}

func (s seal) close(d docket) string {
	if len(d.Entries) == 0 {
		return ""
	}
	text, _ := json.Marshal(d) // strings and times
	return s.of("docket", string(text)) + " " + string(text)
}

// update is the one way to read or change an identity's docket. Change may run several
// times, and the last is the one that counts.
func (d *Desk) update(ctx context.Context, who state.Identity, change func(*docket, seal) error) error {
	key, err := d.seal()
	for done := false; !done && err == nil; {
		var stored string
		if stored, err = d.config.State.Dockets.Docket(ctx, who); err != nil {
			break
		}
		theirs := key.open(stored, d.config.Now())
		if theirs.Owner != who {
			theirs = docket{V: docketVersion, Owner: who}
		}
		before := key.close(theirs)
		if err = change(&theirs, key); err != nil || key.close(theirs) == before {
			break
		}
		done, err = d.config.State.Dockets.SwapDocket(ctx, who, stored, key.close(theirs))
	}
	return err
}
