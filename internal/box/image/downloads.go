package image

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/wire"
)

// The public indexes, for a host that names no others.
const (
	publicPip, publicPipFiles = "https://pypi.org/simple", "https://files.pythonhosted.org"
	publicNPM                 = "https://registry.npmjs.org/"
)

// Registries are what a config says of where pip and npm download from. The zero value
// leaves that to the environment's variables.
type Registries struct {
	Network egress.Config
	Mirror  egress.Mirror
	// Secrets may be named in the mirror's headers.
	Secrets map[string]secrets.Spec
}

// policy lets an installer download from its index, and from the URLs among packages.
func (r Registries) policy(installer string, packages, environ []string) egress.Policy {
	variable := func(name string) string {
		for _, entry := range environ {
			if key, value, _ := strings.Cut(entry, "="); strings.EqualFold(key, name) {
				return value
			}
		}
		return ""
	}
	m := egress.Mirror{Headers: r.Mirror.Headers, Downloads: slices.Clone(r.Mirror.Downloads)}
	var others []string
	if installer == "pip" {
		if others = strings.Fields(variable("PIP_INDEX_URL")); len(others) == 0 {
			if m.Pip = r.Mirror.Pip; m.Pip == "" {
				others = []string{publicPip}
			}
		}
		others = append(others, strings.Fields(variable("PIP_EXTRA_INDEX_URL"))...)
	} else if named := variable("npm_config_registry"); named != "" || r.Mirror.NPM == "" {
		others = []string{cmp.Or(named, publicNPM)}
	} else {
		m.NPM = r.Mirror.NPM
	}
	for _, name := range packages {
		if at := strings.Index(name, "://"); at >= 0 {
			others = append(others, name[strings.LastIndexAny(name[:at], "@ ")+1:])
		}
	}
	for _, other := range others {
		if u, err := url.Parse(other); err == nil && isWebURL(other) {
			if m.Downloads = append(m.Downloads, u.Scheme+"://"+u.Host+"/"); strings.HasPrefix(publicPip, "https://"+u.Host+"/") {
				m.Downloads = append(m.Downloads, publicPipFiles)
			}
		}
	}
	// Any other secret need not even be at hand.
	used, headers := maps.Clone(r.Secrets), fmt.Sprint(m.Headers)
	maps.DeleteFunc(used, func(name string, _ secrets.Spec) bool { return !strings.Contains(headers, name) })
	return egress.Policy{Mirror: m, Secrets: used}
}

// Where an installer finds its way out. The recipe's relays join the two.
const (
	jailSocket = "/run/downloads"
	jailProxy  = "http://127.0.0.1:3128"
)

// install runs pip or npm in the tree.
func (j *jail) install(ctx context.Context, registries Registries, installer string, packages []string) error {
	return j.downloading(ctx, registries, installer, packages, func(options []string) error {
		return j.inTreeWith(ctx, "adding packages with "+installer, options, installer+".sh", packages)
	})
}

// downloading gives step the options of a jail with no network but a proxy, behind which
// is the broker that boxes have. Packages' own scripts run there.
func (j *jail) downloading(ctx context.Context, registries Registries, installer string, packages []string, step func(options []string) error) error {
	if registries.Network.Environ == nil {
		registries.Network.Environ = os.Environ()
	}
	network, err := egress.New(registries.Network)
	if err != nil {
		return err
	}
	rules, err := network.Compile(registries.policy(installer, packages, registries.Network.Environ))
	if err != nil {
		return err
	}
	broker := network.Open(ctx, rules.ForInstall(), egress.Hooks{})
	defer broker.Close()
	grant, err := broker.Network()
	if err != nil || grant == nil {
		return cmp.Or(err, fmt.Errorf("%s's index must be an http or https URL", installer))
	}
	// The cache's own path may be too long for a socket.
	dir, err := os.MkdirTemp("", "cofferdam-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	socket, authority := filepath.Join(dir, "socket"), filepath.Join(jailInputs, "broker.pem")
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer serveProxy(listener, broker)()
	if err := os.WriteFile(filepath.Join(j.inputs, filepath.Base(authority)), []byte(grant.CA), 0o600); err != nil {
		return err
	}

	options := []string{"--bind", socket, jailSocket}
	set := func(value string, names ...string) {
		for _, name := range names {
			options = append(options, "--setenv", name, value)
		}
	}
	set(jailProxy, "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
	set("", "no_proxy", "NO_PROXY")
	set(authority, "SSL_CERT_FILE", "PIP_CERT", "NODE_EXTRA_CA_CERTS")
	for name, value := range broker.Env() {
		set(value, name)
	}
	err = step(options)
	if denials := broker.Report().Denials; err != nil && len(denials) > 0 {
		err = fmt.Errorf("%w\n%s was denied: packages may only be downloaded, from their index and from what the config lists in mirror.downloads", err, denials[0].Target)
	}
	return err
}

// serveProxy is an HTTP proxy whose every connection goes to the broker, until stop.
func serveProxy(listener net.Listener, broker *egress.Call) (stop func()) {
	var serving sync.WaitGroup
	dial := func(_ context.Context, _, address string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(address) // the broker refuses what is no host
		number, _ := strconv.ParseUint(port, 10, 16)
		ours, theirs := net.Pipe()
		serving.Go(func() {
			defer theirs.Close()
			broker.Serve(theirs)
		})
		err := wire.NetRequest{Kind: wire.NetConnect, Type: "tcp", Host: host, Port: uint16(number)}.Send(ours)
		if err == nil {
			// The broker says nothing more until it has been spoken to.
			if reply, _ := wire.ReadNetReply(bufio.NewReader(ours)); reply.Allowed {
				return ours, nil
			}
		}
		return nil, errors.Join(errors.New("denied"), ours.Close())
	}
	quiet := log.New(io.Discard, "", 0)
	plain := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DialContext: dial}, ErrorLog: quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusForbidden) },
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			plain.ServeHTTP(w, r)
		} else if far, err := dial(r.Context(), "tcp", r.Host); err != nil {
			w.WriteHeader(http.StatusForbidden)
		} else {
			tunnel(w, far)
		}
	})}
	serving.Go(func() { _ = server.Serve(listener) }) // it ends at stop
	return func() {
		_ = server.Close()
		broker.Close()
		serving.Wait()
	}
}

// tunnel answers a CONNECT, and copies both ways until either ends.
func tunnel(w http.ResponseWriter, far net.Conn) {
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n") // the copying will fail too
	go func() {
		_, _ = io.Copy(far, buffered)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}
