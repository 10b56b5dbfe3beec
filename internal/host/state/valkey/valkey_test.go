package valkey

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/dev/valkeytest"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/state/statetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func replica(t testing.TB, url, home string, now func() time.Time) *Client {
	t.Helper()
	c, err := Open(t.Context(), Options{URL: url, Home: home, Serves: true, PeerURL: func() string { return home }, Now: now})
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until ", what)
		}
	}
}

func alice() state.Identity { return state.Identity{Issuer: "ours", Subject: "alice"} }

// remembers waits for c to answer again. It must never say that the token or the
// subject is clean meanwhile.
func remembers(t *testing.T, c *Client, token string) {
	t.Helper()
	eventually(t, "the store answers", func() bool {
		revoked, revokedErr := c.Revoked(t.Context(), token)
		standing, err := c.Check(t.Context(), alice())
		if revokedErr == nil && !revoked || err == nil && !standing.Private {
			t.Fatalf("revoked is %v (%v), and the standing %+v (%v)", revoked, revokedErr, standing, err)
		}
		return revokedErr == nil && err == nil
	})
	if revoked, err := c.Revoked(t.Context(), "another"); revoked || err != nil {
		t.Fatalf("another token: %v, %v", revoked, err)
	}
}

func TestValkeyKeepsTheContract(t *testing.T) {
	t.Parallel()
	statetest.Run(t, func(t *testing.T, now func() time.Time) (a, b state.Store) {
		t.Parallel()
		url := valkeytest.Start(t, "--appendfsync", "no").URL
		return replica(t, url, t.TempDir(), now).Store(), replica(t, url, t.TempDir(), now).Store()
	})
}

func TestNothingIsForgottenWhateverBecomesOfTheStore(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(s *valkeytest.Server, refused func()){
		"restarted": func(s *valkeytest.Server, refused func()) { s.Kill(); refused(); s.Restart() },
		"hung": func(s *valkeytest.Server, refused func()) {
			s.Signal(syscall.SIGSTOP)
			refused()
			s.Signal(syscall.SIGCONT)
		},
		"emptied": func(s *valkeytest.Server, _ func()) { s.Do("FLUSHALL") },
		"rolled back": func(s *valkeytest.Server, _ func()) {
			s.Do(`EVAL "redis.call('HSET', KEYS[1], 'writes', 0) for _, k in ipairs(redis.call('KEYS', '*:[mnr][aoe][rnv]*')) do redis.call('DEL', k) end" 1 ` + metaKey)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := valkeytest.Start(t)
			a, b := replica(t, store.URL, t.TempDir(), time.Now), replica(t, store.URL, t.TempDir(), time.Now)
			expires := time.Now().Add(state.NonceLife)
			must(t, errors.Join(a.MarkPrivate(t.Context(), alice()), a.Spend(t.Context(), "nonce", expires), a.Revoke(t.Context(), "token")))
			if holder, err := a.Place(t.Context(), "session", time.Hour); holder != a.id {
				t.Fatal(holder, err)
			}
			fault(store, func() {
				if _, err := b.Revoked(t.Context(), "token"); !errors.As(err, new(*state.UnavailableError)) || errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v", err)
				}
			})
			remembers(t, b, "token")
			if b.Spend(t.Context(), "nonce", expires) == nil {
				t.Error("an answer worked twice")
			}
			must(t, b.Spend(t.Context(), "new", time.Now().Add(state.NonceLife)))
			if holder, err := b.Locate(t.Context(), "session"); holder != a.id {
				t.Errorf("the session is at %q: %v", holder, err)
			}
			if forgotten, err := b.Reset(t.Context(), "alice"); len(forgotten) != 1 {
				t.Errorf("the reset forgot %v: %v", forgotten, err)
			}
			if standing, err := b.Check(t.Context(), alice()); standing.Private || err != nil {
				t.Errorf("after a reset: %+v, %v", standing, err)
			}
		})
	}
}

func TestAViewNeverOutlastsARevocationOrTheStore(t *testing.T) {
	t.Parallel()
	store, ctx := valkeytest.Start(t), t.Context()
	a, b := replica(t, store.URL, t.TempDir(), time.Now), replica(t, store.URL, t.TempDir(), time.Now)
	eventually(t, "there is a view", func() bool { return b.view.Load() != nil })
	// Now the store knows of no replica that Revoke should wait for.
	b.end()
	b.tasks.Wait()
	store.Do("HDEL cofferdam:1:replicas " + b.id)
	b.view.Store(&view{until: time.Now().Add(viewFor)})
	must(t, a.Revoke(ctx, "token"))
	if revoked, err := b.Revoked(ctx, "token"); !revoked {
		t.Errorf("a revoked token got by: %v", err)
	}

	store.Kill()
	time.Sleep(viewFor)
	if _, err := a.Revoked(ctx, "another"); !errors.As(err, new(*state.UnavailableError)) {
		t.Errorf("with no store: %v", err)
	}
	a.end()
	a.tasks.Wait()
	a.view.Store(&view{until: time.Now().Add(time.Hour)})
	if revoked, err := a.Revoked(ctx, "another"); revoked || err != nil {
		t.Errorf("a view that holds was not used: %v, %v", revoked, err)
	}
}

func TestAHomeCarriesItsStateOverAndNoticesALossWhileItWasAway(t *testing.T) {
	t.Parallel()
	store, home := valkeytest.Start(t), t.TempDir()
	embedded := state.Embedded(home, time.Now)
	must(t, errors.Join(embedded.Revocations.Revoke(t.Context(), "old"), embedded.Marks.MarkPrivate(t.Context(), alice()),
		embedded.Marks.Approve(t.Context(), alice(), state.Approval{Host: "a.test", Despite: true, Unlisted: true})))
	open := func(home string) *Client {
		c, err := Open(t.Context(), Options{URL: store.URL, Home: home, Serves: true, PeerURL: func() string { return "" }, Now: time.Now})
		must(t, err)
		return c
	}
	first, other := open(home), open(t.TempDir())
	remembers(t, other, "old")
	if got, _ := other.Check(t.Context(), alice()); len(got.Despite) != 1 || len(got.Unlisted) != 1 {
		t.Errorf("alice has %+v", got)
	}
	if got, _ := other.Check(t.Context(), state.Identity{Subject: "bob"}); got.Private {
		t.Error("a new store was taken for one that had lost data")
	}
	// As `token revoke` would without --state.
	must(t, embedded.Revocations.Revoke(t.Context(), "local"))
	eventually(t, "the home's revocation is shared", func() bool { revoked, _ := other.Revoked(t.Context(), "local"); return revoked })
	must(t, other.Revoke(t.Context(), "new"))
	other.Close()
	first.Close()

	store.Do("FLUSHALL")
	remembers(t, replica(t, store.URL, home, time.Now), "new")
}

func TestReplicasShareQuotasAndPlacesUntilOneGoes(t *testing.T) {
	t.Parallel()
	store, ctx := valkeytest.Start(t), t.Context()
	a, b := replica(t, store.URL, t.TempDir(), time.Now), replica(t, store.URL, t.TempDir(), time.Now)
	_, release, err := a.Enter(ctx, "alice", 2, 1)
	must(t, err)
	if wait, second, err := b.Enter(ctx, "alice", 2, 1); wait != 0 || second != nil || err != nil {
		t.Fatalf("a quota of one let two in: %v, %v", wait, err)
	}
	// Both were counted, and a call that is past its rate takes no place.
	if wait, third, err := b.Enter(ctx, "alice", 2, 9); wait == 0 || third != nil || err != nil {
		t.Fatalf("a rate of two let three in: %v, %v", wait, err)
	}
	release()
	eventually(t, "the place is free", func() bool { _, release, _ = b.Enter(ctx, "alice", 0, 1); return release != nil })

	_, err = b.Claim(ctx, state.Session{ID: "1", Subject: "alice", Name: "work", LastCall: time.Now()}, 1)
	must(t, err)
	if _, err := a.Claim(ctx, state.Session{ID: "2", Subject: "alice"}, 1); !errors.As(err, new(*state.CapError)) {
		t.Fatalf("a second session: %v", err)
	}
	for _, c := range []*Client{b, a} {
		if holder, err := c.Place(ctx, "key", time.Hour); holder != b.id {
			t.Fatalf("the holder is %q: %v", holder, err)
		}
	}
	if url, live, err := a.Peer(ctx, b.id); url != b.options.PeerURL() || !live {
		t.Fatal(url, live, err)
	}

	b.end() // its heart stops, with no farewell
	eventually(t, "the dead replica holds nothing", func() bool { holder, _ := a.Place(ctx, "key", time.Hour); return holder == a.id })
	if list, err := a.List(ctx, "alice"); len(list) != 1 || list[0].Ended != state.HolderDied {
		t.Errorf("its sessions are %+v: %v", list, err)
	}
}

func TestOpenNeedsThePasswordTheCertificateAndNoEviction(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	must(t, err)
	bundle := filepath.Join(t.TempDir(), "both.pem")
	must(t, os.WriteFile(bundle, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	port := valkeytest.FreePort(t)
	store := valkeytest.Start(t, "--tls-port", port, "--tls-cert-file", bundle, "--tls-key-file", bundle, "--tls-auth-clients", "no")
	secure := strings.Replace(store.URL[:strings.LastIndex(store.URL, ":")+1], "valkey", "valkeys", 1) + port
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())

	open := func(url string, roots *x509.CertPool, want string) {
		t.Helper()
		c, err := Open(t.Context(), Options{URL: url, RootCAs: roots, Home: t.TempDir(), Now: time.Now})
		if err == nil {
			c.Close()
		}
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	open(secure, roots, "")
	open(secure, nil, "certificate")
	open(strings.Replace(secure, "@", "hunter2@", 1), roots, "WRONGPASS")
	open(strings.Replace(secure, "valkeys", "rediss", 1), roots, "")
	open(strings.Replace(secure, "valkeys", "rediss", 1), nil, "certificate")
	open(strings.Replace(store.URL, "valkey", "redis", 1), nil, "")
	open("https://:hunter2@localhost", nil, "valkeys://")
	open("unix://:hunter2@localhost/socket", nil, "valkeys://")
	open(valkeytest.Start(t, "--cluster-enabled", "yes", "--cluster-port", valkeytest.FreePort(t)).URL, nil, "cluster mode")
	_, standby := valkeytest.StartPair(t)
	open(standby.URL, nil, "must lead to the primary")
	store.Do("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru")
	open(secure, roots, "noeviction")
}

// BenchmarkCalls has many callers ask of the store what a run_code call does, and
// reports the store's own CPU time for each call.
func BenchmarkCalls(b *testing.B) {
	store := valkeytest.Start(b)
	c, ctx := replica(b, store.URL, b.TempDir(), time.Now), b.Context()
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(calls *testing.PB) {
		for subject := rand.Text(); calls.Next(); {
			_, atDoor := c.Revoked(ctx, "token")
			_, release, entered := c.Enter(ctx, subject, 1e9, 1000)
			_, before := c.Revoked(ctx, "token")
			_, after := c.Revoked(ctx, "token")
			if err := errors.Join(atDoor, entered, before, after); err != nil {
				b.Error(err)
				return
			}
			release()
		}
	})
	b.StopTimer()
	c.Close()
	b.ReportMetric(float64(store.Kill().Microseconds())/float64(b.N), "store-µs/op")
}

func TestRevokingWorksOnAFullStore(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	serving := replica(t, server.URL, t.TempDir(), time.Now)
	server.Do("CONFIG SET maxmemory 1")
	if _, err := serving.Place(t.Context(), "key", time.Minute); err == nil {
		t.Fatal("the store is not full")
	}
	command, err := Open(t.Context(), Options{URL: server.URL, Home: t.TempDir(), Now: time.Now})
	must(t, err)
	defer command.Close()
	must(t, command.Revoke(t.Context(), "token"))
	if revoked, err := serving.Revoked(t.Context(), "token"); !revoked || err != nil {
		t.Errorf("revoked is %v: %v", revoked, err)
	}
}
