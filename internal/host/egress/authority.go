package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// An authority signs the certificates that guests see. Only guests trust it, and
// its keys live only in this process's memory.
type authority struct {
	pem         string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	leafKey     *ecdsa.PrivateKey
}

// clockSlack allows for a guest's clock, and outlasts any call.
const clockSlack = 24 * time.Hour

func newAuthority(now time.Time) (*authority, error) {
	a := &authority{}
	var err error
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.leafKey} {
		if *key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, fmt.Errorf("making the broker's key: %w", err)
		}
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Cofferdam broker"},
		NotBefore:             now.Add(-clockSlack),
		NotAfter:              now.AddDate(20, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err != nil {
		return nil, fmt.Errorf("making the broker's certificate: %w", err)
	}
	a.pem = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	a.certificate, err = x509.ParseCertificate(der)
	return a, err
}

// issue returns a certificate for a name or an address.
func (a *authority) issue(host string, now time.Time) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"Cofferdam broker"}},
		NotBefore:   now.Add(-clockSlack),
		NotAfter:    now.Add(clockSlack),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.leafKey.Public(), a.key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}, err
}
