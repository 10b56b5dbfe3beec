//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"cofferdam/auth"
	"cofferdam/internal/assemble/app"
	"cofferdam/internal/base/cafile"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/telemetry"
)

// callTokenLife covers a long call and the saving of its files. The token never
// leaves this process.
const callTokenLife = 24 * time.Hour

// connect leads to the server at --url, or to one started for this call.
func (c *callCommand) connect(places config.Places) (_ transport.Interface, disconnect func() error, _ error) {
	if c.URL != "" {
		link, err := c.dial()
		return link, func() error { return nil }, err
	}
	c.Flags.LogLevel = cmp.Or(c.Flags.LogLevel, "warn")
	settings, err := config.Load(places, c.Flags)
	if err != nil {
		return nil, nil, err
	}
	// One call has no use for spare VMs.
	settings.Pool = cmp.Or(c.Flags.Pool, new(0))
	log := telemetry.NewLogger(os.Stderr, settings.Level())
	running, err := app.Start(settings, app.Options{Version: version, Log: log, TokenFile: os.Getenv(tokenFileVariable)})
	if err != nil {
		return nil, nil, err
	}
	token := c.Token
	if token == "" {
		// Whether anything may be written is still the profile's to say.
		scopes := []string{auth.RunCode, auth.FetchURL, auth.ReadFile, auth.WriteFile}
		for _, profile := range settings.AllProfiles() {
			scopes = append(scopes, profile.ServerScopes()...)
		}
		if token, _, err = running.Issuer.Mint(auth.Grant{Subject: c.Subject, Scopes: scopes, TTL: callTokenLife, Unlisted: true}); err != nil {
			_ = running.Close() // err is the one to report
			return nil, nil, err
		}
	}
	return running.Connect(token), running.Close, nil
}

func (c *callCommand) dial() (transport.Interface, error) {
	server, err := reach(c.URL, c.Token, c.Flags.CAFile)
	if err != nil {
		return nil, err
	}
	if server.url.Path == "" || server.url.Path == "/" {
		server.url.Path = "/mcp"
	}
	return transport.NewStreamableHTTP(server.url.String(),
		transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + server.token}), transport.WithHTTPBasicClient(server.client))
}

// A remote is the running server that --url names.
type remote struct {
	url    *url.URL
	token  string
	client *http.Client
}

// reach checks --url, and finds the token for it. It sends nothing.
func reach(address, token, caFile string) (remote, error) {
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return remote{}, fmt.Errorf("--url %q is not a server's URL; write it like http://127.0.0.1:8080/mcp", address)
	}
	if ip, _ := netip.ParseAddr(endpoint.Hostname()); endpoint.Scheme == "http" && !ip.IsLoopback() && endpoint.Hostname() != "localhost" {
		return remote{}, fmt.Errorf("--url %s would send the token across the network in the clear; use https", address)
	}
	source, err := auth.NewTokenSource(cmp.Or(token, os.Getenv(tokenVariable)), os.Getenv(tokenFileVariable))
	if err != nil {
		return remote{}, err
	}
	if token, err = source(); err != nil {
		return remote{}, err
	}
	trusted, err := cafile.Load(caFile)
	if err != nil {
		return remote{}, fmt.Errorf("--ca-file: %w", err)
	}
	return remote{endpoint, token, &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: trusted()}},
		// The token is for the server that was named, and no other.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}
