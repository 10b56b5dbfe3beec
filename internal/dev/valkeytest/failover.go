package valkeytest

import (
	"crypto/rand"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// StartPair starts a primary, and a standby that replicates it. They have one password.
func StartPair(t testing.TB) (primary, standby *Server) {
	t.Helper()
	password := rand.Text()
	settings := []string{"--masterauth", password, "--repl-diskless-sync-delay", "0", "--appendfsync", "no"}
	primary, standby = start(t, password, settings), start(t, password, settings)
	standby.Follow(primary)
	standby.CatchUp(primary)
	return primary, standby
}

// Follow makes s a read-only replica. Its clients stay connected.
func (s *Server) Follow(primary *Server) { s.Do("REPLICAOF 127.0.0.1 " + primary.port) }

// Promote makes s a primary, with whatever has reached it.
func (s *Server) Promote() { s.Do("REPLICAOF NO ONE") }

// CatchUp waits until s has all that the primary has now.
func (s *Server) CatchUp(primary *Server) {
	s.t.Helper()
	key := rand.Text()
	primary.Do("SET " + key + " 1")
	for deadline := time.Now().Add(time.Minute); s.Do("EXISTS "+key) != ":1"; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("the standby does not replicate")
		}
	}
}

// An Address stands for a name in DNS or a Service. When it moves, the connections
// that were made through it stay where they are.
type Address struct {
	// URL has the password in it.
	URL    string
	target atomic.Pointer[Server]
}

// NewAddress leads to s until it is moved.
func NewAddress(t testing.TB, s *Server) *Address {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	a := &Address{URL: strings.Replace(s.URL, s.address, listener.Addr().String(), 1)}
	a.Move(s)
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { relay(client, a.target.Load().address) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		relays.Wait()
	})
	return a
}

// Move sends new connections to s.
func (a *Address) Move(s *Server) { a.target.Store(s) }

func relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // either side may hang up
	}()
	_, _ = io.Copy(client, server)
}
