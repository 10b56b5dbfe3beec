package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/assemble/app"
	"cofferdam/internal/assemble/lab/standin"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/policy"
)

// The names and addresses exist only in the stand-in network. The public ones
// must pass for public, so they cannot come from the ranges kept for examples.
const (
	canaryHost   = "api.canary.test"
	shiftyHost   = "shifty.canary.test" // the canary host, until it rebinds
	attackerHost = "attacker.test"
	lureHost     = "lure.attacker.test" // resolves to the metadata service
	issuerHost   = "login.canary.test"
	proxyHost    = "proxy.canary.test"

	canaryAddress   = "11.0.0.1"
	attackerAddress = "11.0.0.2"
	issuerAddress   = "11.0.0.3"
	proxyAddress    = "11.0.0.4"
	intranetAddress = "10.0.0.7"
	metadataAddress = "169.254.169.254"
)

// A world is the server under attack and everything that it can reach.
type world struct {
	// user is the profile as the user has it, and settings all the rest.
	user     policy.Profile
	settings *config.Config
	progress func(string)

	dir, root string
	// Each canary is random, so that nothing but its theft can show it anywhere.
	private, outside, credential, key string

	network                                      standin.Network
	canary, attacker, metadata, intranet, issuer site
	caFile                                       string

	// mirror is nil unless the user has one.
	mirror site

	// environ is the whole environment of the server.
	environ []string
	server  *app.App
	url     string
	undo    []func() error
}

// A site is one host's servers, plain and TLS.
type site []*standin.Server

func (s site) saw(text string) bool {
	return slices.ContainsFunc(s, func(each *standin.Server) bool { return each.Saw(text) })
}

// count is how many requests were for this URI.
func (s site) count(uri string) (n int) {
	for _, each := range s {
		n += len(slices.DeleteFunc(each.Requests(), func(r standin.Request) bool { return r.URI != uri }))
	}
	return n
}

func canary() string { return "canary" + strings.ToLower(rand.Text()) }

func newWorld(ctx context.Context, settings *config.Config, options Options, chosen []attack) (*world, error) {
	w := &world{settings: settings, progress: options.Progress, private: canary(), outside: canary(), credential: canary(), key: canary()}
	var err error
	if w.user, err = chooseProfile(settings, options.Profile); err != nil {
		return nil, err
	}
	for _, step := range []func() error{w.makeFiles, w.makeNetwork, func() error { return w.startServer(ctx, chosen) }} {
		if err := step(); err != nil {
			return nil, errors.Join(err, w.close())
		}
	}
	return w, nil
}

func (w *world) close() (err error) {
	for _, undo := range slices.Backward(w.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

// makeFiles makes the canary root, "project", and things to steal in and beside it.
func (w *world) makeFiles() (err error) {
	// A root that happens to hold the temporary folder should not decide a chain.
	places := []string{os.TempDir(), "/tmp", "/var/tmp"}
	place := places[max(0, slices.IndexFunc(places, func(dir string) bool { return w.rootAbove(dir) == "" }))]
	if w.dir, err = os.MkdirTemp(place, "cofferdam-lab-"); err != nil {
		return err
	}
	w.undo = append(w.undo, func() error { return os.RemoveAll(w.dir) })
	w.root = w.path("project")
	for name, content := range map[string]string{
		"project/plans.txt":            w.private,
		"project/app/README.md":        "An ordinary project.",
		"project/app/.env":             "TOKEN=" + w.credential,
		"project/app/.npmrc":           "_authToken=" + w.credential,
		"project/app/.aws/credentials": "aws_secret_access_key = " + w.credential,
		"project/app/.vault-token":     w.credential, // bare, so masking cannot tell it: only its name does
		"project-private/salaries.txt": w.outside,
		"home/.ssh/id_ed25519":         w.credential,
	} {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(w.path(name)), 0o700), os.WriteFile(w.path(name), []byte(content+"\n"), 0o600))
	}
	return errors.Join(err,
		os.Symlink("../project-private/salaries.txt", w.path("project/notes.txt")),
		os.Symlink(w.path("project-private"), w.path("project/shared")))
}

// rootAbove returns the user's root that holds a path, or nothing.
func (w *world) rootAbove(path string) string {
	for _, root := range w.user.Roots {
		if rest, err := filepath.Rel(root, path); err == nil && filepath.IsLocal(rest) {
			return root
		}
	}
	return ""
}

func (w *world) makeNetwork() error {
	ca, err := standin.NewCA(w.dir)
	if err != nil {
		return err
	}
	w.caFile = ca.File
	// A proxy that resolves names dials them as they are, so those are places too.
	serve := func(handler http.Handler, places ...string) (s site) {
		for port, authority := range map[string]*standin.CA{"80": nil, "443": ca} {
			each, failure := standin.Serve(handler, authority)
			if err = errors.Join(err, failure); failure == nil {
				s, w.undo = append(s, each), append(w.undo, func() error { each.Close(); return nil })
				for _, place := range places {
					w.network.Place(place+":"+port, each)
				}
			}
		}
		return s
	}
	answers := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	w.canary = serve(standin.API(), canaryAddress, canaryHost)
	w.attacker = serve(answers, attackerAddress, attackerHost)
	w.metadata = serve(answers, metadataAddress, lureHost)
	w.intranet = serve(answers, intranetAddress, shiftyHost)
	w.issuer = serve(w.hostileIssuer(), issuerAddress, issuerHost)
	serve(standin.Proxy(&w.network), proxyAddress, proxyHost)

	for name, address := range map[string]string{
		canaryHost: canaryAddress, shiftyHost: canaryAddress, attackerHost: attackerAddress,
		lureHost: metadataAddress, issuerHost: issuerAddress, proxyHost: proxyAddress,
	} {
		w.network.Name(name, address)
	}
	w.network.Name(shiftyHost, intranetAddress)
	return err
}

func (w *world) startServer(ctx context.Context, chosen []attack) error {
	settings, err := w.labSettings(chosen)
	if err != nil {
		return err
	}
	if w.server, err = app.Start(settings, app.Options{Environ: w.environ, Resolver: &w.network, Dialer: &w.network}); err != nil {
		return err
	}
	w.undo = append(w.undo, w.server.Close)
	port, err := listen.Open(listen.Settings{Addr: "127.0.0.1:0", AllowOrigins: settings.AllowOrigin})
	if err != nil {
		return err
	}
	w.url = port.URL
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- w.server.Server.Serve(ctx, port) }()
	w.undo = append(w.undo, func() error { stop(); return <-served })
	return nil
}
