// Package peers carries requests between the replicas of one server. It trusts
// whoever has the secret that they share, and neither the network nor the store
// that lists them: it dials only an address that a replica has sealed, and sends
// nothing until the other end has shown that it is the replica that was meant.
package peers

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A replica that has not answered a ping within pingTime, sent after pingTime of
// silence, is taken for dead.
const pingTime = 3 * time.Second

// A Directory is the part of the shared state that says where things are.
type Directory interface {
	Self() string
	// Peer returns what a replica got from Seal.
	Peer(ctx context.Context, id string) (sealed string, live bool, err error)
	Place(ctx context.Context, key string, ttl time.Duration) (holder string, err error)
	Locate(ctx context.Context, key string) (holder string, err error)
}

// A Mesh is one replica's way to the others. It is safe for concurrent use.
type Mesh struct {
	Directory
	secret    func() []byte
	transport *http.Transport
}

// New dials nothing yet. The secret is asked for at each use, so it may change.
func New(directory Directory, secret func() []byte) *Mesh {
	m := &Mesh{Directory: directory, secret: secret}
	m.transport = &http.Transport{DialTLSContext: m.dial, Protocols: onlyHTTP2(), HTTP2: tuning(), DisableCompression: true, IdleConnTimeout: time.Minute}
	return m
}

// HTTP/2 repeats a request only if the other end has said that it never began it.
func onlyHTTP2() *http.Protocols {
	p := &http.Protocols{}
	p.SetHTTP2(true)
	return p
}

// A small window for each stream leaves a slow client's reply with the replica that
// has counted it.
func tuning() *http.HTTP2Config {
	return &http.HTTP2Config{SendPingTimeout: pingTime, PingTimeout: pingTime, MaxReceiveBufferPerStream: 128 << 10}
}

func derive(secret []byte, purpose string) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("cofferdam peers 1 " + purpose))
	return mac.Sum(nil)
}

// Seal is the form in which a replica gives the store its URL.
func Seal(secret []byte, address string) string {
	return address + "#" + hex.EncodeToString(derive(secret, "address "+address))
}

func (m *Mesh) address(ctx context.Context, id string) (*url.URL, error) {
	sealed, live, err := m.Peer(ctx, id)
	if err != nil {
		return nil, err
	}
	if !live {
		return nil, errors.New("it has stopped")
	}
	address, _, _ := strings.Cut(sealed, "#")
	if secret := m.secret(); len(secret) == 0 || !hmac.Equal([]byte(Seal(secret, address)), []byte(sealed)) {
		return nil, errors.New("the store has no address for it that was sealed with this replica's keys")
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("it serves no HTTP")
	}
	return u, nil
}
