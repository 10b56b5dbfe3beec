// Package cafile adds the certificates in a file to those that the system
// trusts. It trusts the file, which is the operator's.
package cafile

import (
	"crypto/x509"
	"fmt"
	"os"
	"sync"
)

// Load checks the file now. The system's certificates take milliseconds to read,
// so they wait for the first call of roots. An empty path adds none.
func Load(path string) (roots func() *x509.CertPool, err error) {
	var bundle []byte
	if path != "" {
		if bundle, err = os.ReadFile(path); err != nil {
			return nil, err
		}
		if !x509.NewCertPool().AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("%s holds no certificate; it must be PEM, with a BEGIN CERTIFICATE line", path)
		}
	}
	return sync.OnceValue(func() *x509.CertPool {
		pool, err := x509.SystemCertPool()
		if err != nil {
			pool = x509.NewCertPool()
		}
		pool.AppendCertsFromPEM(bundle)
		return pool
	}), nil
}
