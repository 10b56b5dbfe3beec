package kept

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"cofferdam/auth"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
)

// The model of who may have what is in package tools, where calls make the records.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type rig struct {
	*testing.T
	*Store
	home, root string
	now        time.Time
	policy     *policy.Policy
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, home: t.TempDir(), root: t.TempDir(), now: time.Now()}
	r.policy, _, _ = policy.Compile([]policy.Profile{{Write: []string{r.root}}}, must(roots.NewGuard(roots.Config{}, nil, "")), must(egress.New(egress.Config{})))
	r.restart()
	return r
}

func (r *rig) restart() {
	r.Store = Open(Config{Home: r.home, Now: func() time.Time { return r.now }})
	r.Cleanup(r.Close)
}

func (r *rig) grant(subject string, roots ...string) *policy.Grant {
	return r.policy.For(auth.Caller{Subject: subject, Scopes: policy.Tools(), Roots: roots})
}

func (r *rig) keep(subject string, kind *Kind, id string, record Record) error {
	record.Key, record.Expires = KeyOf(auth.Caller{Subject: subject}, kind, id), r.now.Add(kind.Life)
	return r.Commit(r.Context(), record)
}

type closer struct{ closed bool }

func (c *closer) Close() error {
	c.closed = true
	return nil
}

func TestRoomIsMadeAtTheCostOfWhoeverHoldsMost(t *testing.T) {
	r := newRig(t)
	kind := &Kind{scope: auth.RunCode, Life: time.Hour, PerOwner: Bound{5, 10}, InAll: Bound{Bytes: 16}}
	var held []string
	values := map[string]*closer{}
	ids := strings.Fields("bob3 ann5 ann5+ ann5++ cyd5 dee1") // ann passes her own room, and cyd the store's
	for _, id := range ids {
		values[id] = new(closer)
		r.keep(id[:3], kind, id, Record{Size: int64(id[3] - '0'), Value: values[id]})
	}
	if big := new(closer); !errors.Is(r.keep("dee", kind, "big", Record{Size: 11, Value: big}), ErrTooLarge) || !big.closed {
		t.Error("a record past its owner's room was taken")
	}
	for i := range 20 {
		r.keep("eve", kind, fmt.Sprint(i), Record{})
	}
	for _, id := range ids {
		if _, err := r.Have(r.grant(id[:3]), kind, id); err == nil {
			held = append(held, id)
		} else if !values[id].closed {
			t.Errorf("%s is gone, but still open", id)
		}
	}
	if got := strings.Join(held, " "); got != "bob3 ann5++ cyd5 dee1" || len(r.List(r.grant("eve"), kind)) != 5 {
		t.Errorf("the store holds %s, and %d of the flood", got, len(r.List(r.grant("eve"), kind)))
	}
	if r.Close(); !values["bob3"].closed {
		t.Error("closing the store left a value open")
	}
}

func TestWhatIsInTheHomeKeepsItsOriginAcrossARestart(t *testing.T) {
	r := newRig(t)
	id, origin := uuid.NewString(), Origin{Files: r.grant("ann").Folders().Used([]string{r.root})}
	if err := r.keep("ann", Changes, id, Record{Origin: origin, Body: []byte("one\ntwo")}); err != nil {
		t.Fatal(err)
	}
	for range Changes.PerOwner.Records + 3 {
		r.keep("bob", Changes, uuid.NewString(), Record{})
	}
	if files := must(os.ReadDir(r.home + "/changes")); len(files) != Changes.PerOwner.Records+1 {
		t.Errorf("%d are kept", len(files))
	}
	r.restart()
	if got := must(r.Have(r.grant("ann"), Changes, id)); string(got.Body) != "one\ntwo" {
		t.Errorf("got %+v", got)
	}
	if _, err := r.Have(r.grant("ann", filepath.Join(r.root, "part")), Changes, id); !errors.As(err, new(*LackingError)) {
		t.Errorf("a narrower token: %v", err)
	}
	missing := func(why, subject, id string) {
		if _, err := r.Have(r.grant(subject), Changes, id); !errors.Is(err, ErrMissing) {
			t.Errorf("%s: %v", why, err)
		}
	}
	missing("another's", "bob", id)
	missing("a path", "bob", "/../"+ownerDigest(" ann")+"-"+id)
	r.now = r.now.Add(Changes.Life)
	missing("lapsed", "ann", id)
}

func TestAFileOfVersion1IsAllBody(t *testing.T) {
	r := newRig(t)
	id, content := uuid.NewString(), "{\"v\":1,\"changes\":[]}\nbytes"
	os.Mkdir(r.home+"/changes", 0o700)
	path := r.home + "/changes/" + ownerDigest(" ann") + "-" + id
	os.WriteFile(path, []byte(content), 0o600)
	if got := must(r.Have(r.grant("ann"), Changes, id)); string(got.Body) != content || !got.Origin.Private {
		t.Errorf("got %+v", got)
	}
	os.WriteFile(path, []byte(`{"v":3}`), 0o600)
	if _, err := r.Have(r.grant("ann"), Changes, id); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("a later format: %v", err)
	}
}
