package listen

import (
	"strings"
	"testing"
)

func TestWhereTheServerMayListen(t *testing.T) {
	for _, c := range []struct {
		Settings
		address, fault string
	}{
		{Settings: Settings{Addr: "8080"}, address: "127.0.0.1:8080"},
		{Settings: Settings{Addr: ":8080"}, address: "127.0.0.1:8080"},
		{Settings: Settings{Addr: "localhost:8080"}, address: "127.0.0.1:8080"},
		{Settings: Settings{Addr: "[::1]:8080"}, address: "[::1]:8080"},
		{Settings: Settings{Addr: "0.0.0.0:8080"}, fault: "--behind-proxy"},
		{Settings: Settings{Addr: "[::]:8080"}, fault: "--tls-cert"},
		{Settings: Settings{Addr: "mcp.example.com:8080", PublicURL: "https://mcp.example.com"}, fault: "in the clear"},
		{Settings: Settings{Addr: "0.0.0.0:8080", BehindProxy: true}, address: "0.0.0.0:8080"},
		{Settings: Settings{Addr: "0.0.0.0:8080", TLSCert: "c", TLSKey: "k"}, address: "0.0.0.0:8080"},
		{Settings: Settings{Addr: "0.0.0.0:8080", TLSCert: "c"}, fault: "go together"},
		{Settings: Settings{Addr: "http://localhost:8080"}, fault: "write it like"},
		{Settings: Settings{Addr: "127.0.0.1"}, fault: "write it like"},
		{Settings: Settings{Addr: "8080", AllowOrigins: []string{"*"}}, fault: "--allow-origin"},
	} {
		address, _, err := parse(c.Settings)
		if address != c.address || (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%+v: got %q, %v", c, address, err)
		}
	}
}

func TestAPortInUseNamesTheCure(t *testing.T) {
	first, err := Open(Settings{Addr: ":0"})
	if err != nil {
		t.Fatal(err)
	}
	defer first.Socket.Close()
	if _, err = Open(Settings{Addr: first.Socket.Addr().String()}); err == nil || !strings.Contains(err.Error(), "another port") {
		t.Errorf("listening twice on one port: %v", err)
	}
}
