package audit

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"cofferdam/internal/base/atomicfile"
)

// A key signs checkpoints and vouches for lines. One with only its public half
// can check the former.
type key struct {
	public  ed25519.PublicKey
	private ed25519.PrivateKey
	mac     []byte
}

func newKey() (key, error) {
	_, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return key{}, err
	}
	return keyFrom(private)
}

func keyFrom(private ed25519.PrivateKey) (key, error) {
	mac, err := hkdf.Key(sha256.New, private.Seed(), nil, "cofferdam audit line 1", sha256.Size)
	return key{ed25519.PublicKey(private[ed25519.SeedSize:]), private, mac}, err
}

func readKey(path string) (key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return key{}, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return keyFrom(private)
		}
	}
	return key{}, fmt.Errorf("%s is not an Ed25519 key (restore it, or delete it to go on with a new one)", path)
}

// save is only called under the lock.
func (k key) save(path string) error {
	der, err := x509.MarshalPKCS8PrivateKey(k.private)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}
