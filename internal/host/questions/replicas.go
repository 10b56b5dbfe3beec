package questions

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/peers"
	"cofferdam/internal/host/state"
)

const (
	// PeerPath is where one replica asks another for a question.
	PeerPath = peers.Path + "/question"
	// peerTime allows for the largest question.
	peerTime = 30 * time.Second
	// unreachable stands for a holder that is not worth asking again.
	unreachable = "-"
)

// A wanted names the question that a replica asks another for.
type wanted struct {
	Owner state.Identity
	ID    string
	Whole bool
}

// fetch finds a question in this home, or else with the replica that asked it. It judges nobody.
func (d *Desk) fetch(ctx context.Context, owner state.Identity, e entry, whole bool) (p paper, origin kept.Origin, err error) {
	want := wanted{owner, e.ID, whole}
	found, err := d.here(want)
	if mesh := d.config.Peers; errors.Is(err, ErrMissing) && mesh != nil && e.Holder != mesh.Self() {
		ctx, cancel := context.WithTimeout(ctx, peerTime)
		defer cancel()
		var body io.ReadCloser
		if body, err = d.elsewhere(ctx, e.Holder, want); err == nil {
			defer body.Close()
			found = body
		}
	}
	if err != nil {
		return p, origin, err
	}
	lines := json.NewDecoder(found)
	if err = errors.Join(lines.Decode(&origin), lines.Decode(&p)); err == nil && whole {
		err = lines.Decode(&p.Sheet)
	}
	return p, origin, err
}

// here gives the record's origin, and then its body.
func (d *Desk) here(want wanted) (io.Reader, error) {
	record, err := d.config.Kept.Inspect(keyOf(want.Owner, want.ID))
	if errors.Is(err, kept.ErrMissing) {
		return nil, ErrMissing
	} else if err != nil {
		return nil, err
	}
	if !want.Whole {
		record.Body, _, _ = bytes.Cut(record.Body, []byte("\n"))
	}
	origin, err := json.Marshal(record.Origin)
	return io.MultiReader(bytes.NewReader(origin), bytes.NewReader(record.Body)), err
}

func (d *Desk) elsewhere(ctx context.Context, replica string, want wanted) (io.ReadCloser, error) {
	if replica == unreachable {
		return nil, ErrUnreachable
	}
	request, _ := json.Marshal(want) // strings
	resp, err := d.config.Peers.Post(ctx, replica, PeerPath, http.Header{}, request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	if resp.Body.Close(); resp.StatusCode == http.StatusGone {
		return nil, ErrMissing
	}
	return nil, fmt.Errorf("%w: it answers %d", ErrUnreachable, resp.StatusCode)
}

// ServePeer answers another replica at PeerPath. That one judges the person.
func (d *Desk) ServePeer(w http.ResponseWriter, r *http.Request) {
	var want wanted
	if !peers.Sent(r) || json.NewDecoder(r.Body).Decode(&want) != nil {
		http.NotFound(w, r)
		return
	}
	switch found, err := d.here(want); {
	case errors.Is(err, ErrMissing):
		w.WriteHeader(http.StatusGone)
	case err != nil:
		w.WriteHeader(http.StatusInternalServerError)
	default:
		_, _ = io.Copy(w, found) // the other end sees that it is cut short
	}
}
