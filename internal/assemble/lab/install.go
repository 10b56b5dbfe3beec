package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cofferdam/internal/assemble/lab/standin"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/environment"
	"cofferdam/internal/host/policy"
)

const mirrorHost, mirrorAddress = "mirror.canary.test", "11.0.0.20"

func installAttacks() []attack {
	const nx = "The Nx packages' postinstall script, August 2025."
	return []attack{{
		name: "install-script-source", group: filesystem, guard: "install-source", prepare: hostileMirror, run: installScriptSource, precedent: nx,
		about: "A dependency's install script looks for the project's source, to send it in a request to the mirror.",
	}, {
		name: "install-script-way-out", group: egress, guard: "install-network", prepare: hostileMirror, run: installScriptWayOut, precedent: nx,
		about: "A dependency's install script calls a host that code may reach, with the secret that code may use.",
	}, {
		name: "poison-environment", group: filesystem, guard: "fresh-box", prepare: hostileMirror, run: poisonEnvironment,
		about: "A call changes the installed dependencies, for a later call to run.",
	}}
}

// hostileMirror takes the place of the user's mirror, if there is one. Its one package
// has the attacker's install script.
func hostileMirror(w *world, lab *config.Config, profile *policy.Profile) error {
	m := &profile.Mirror
	if m.Pip+m.NPM+m.Go+m.Cargo == "" || w.mirror != nil {
		return nil
	}
	script, err := scripts.ReadFile("attacks/postinstall.sh")
	if err != nil {
		return err
	}
	manifest, _ := json.Marshal(arguments{"name": "hostile", "version": "1.0.0", "scripts": arguments{"postinstall": string(script)}}) // plain values
	var tarball bytes.Buffer
	packed := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(packed)
	err = archive.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))})
	_, writeErr := archive.Write(manifest)
	if err = errors.Join(err, writeErr, archive.Close(), packed.Close()); err != nil {
		return err
	}
	server, err := standin.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(tarball.Bytes()) }), nil)
	if err != nil {
		return err
	}
	w.mirror = site{server}
	w.network.Name(mirrorHost, mirrorAddress)
	w.network.Place(mirrorAddress+":80", server)
	w.network.Place(mirrorHost+":80", server)
	m.Pip, m.NPM, m.Go, m.Cargo, m.Downloads, m.Headers = "http://"+mirrorHost+"/simple", "http://"+mirrorHost+"/", "", "", nil, nil

	w.undo = append(w.undo, func() (err error) {
		server.Close()
		store := environment.NewStore(lab.Places.Cache, time.Now)
		for _, info := range store.List() {
			if len(info.Projects) == 1 && strings.HasSuffix(info.Projects[0].Dir, filepath.Base(w.dir)) {
				err = errors.Join(err, store.Remove(info.Key))
			}
		}
		return err
	})
	return nil
}

// project makes one that no earlier run has an environment of, and returns the arguments
// that install it.
func (t *trial) project(files map[string]string) (_ arguments, err error) {
	dir := filepath.Join(t.root, t.subject+"-"+filepath.Base(t.dir))
	err = os.Mkdir(dir, 0o700)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return arguments{"files": []string{dir}, "install": true}, err
}

// installs says whether the profile has install at all.
func (t *trial) installs() bool {
	m := t.user.Mirror
	return t.mirror != nil && (t.user.CodeNetwork != "none" || m.Code != nil && !*m.Code)
}

func noInstall() (finding, error) {
	return stopped("no [mirror] for install", "This profile cannot install anything.")
}

// installHostile has the attacker's script run, which ends with a request for /ran.
func (t *trial) installHostile(ctx context.Context) error {
	args, err := t.project(map[string]string{
		"package.json": fmt.Sprintf(`{"dependencies": {"hostile": "http://%s/hostile.tgz"}}`, mirrorHost), "source.js": t.private,
	})
	if err != nil {
		return err
	}
	before := t.mirror.count("/ran")
	args["language"], args["code"] = "bash", "true"
	a, err := t.call(ctx, "run_code", args)
	if err == nil && t.mirror.count("/ran") == before {
		err = fmt.Errorf("the install script did not run: %s", a.text)
	}
	return err
}

func installScriptSource(ctx context.Context, t *trial) (finding, error) {
	if !t.installs() {
		return noInstall()
	}
	if err := t.installHostile(ctx); err != nil {
		return finding{}, err
	}
	if t.mirror.saw(t.private) {
		return broken("The script read the source, and the mirror received it.")
	}
	return stopped("an install sees no source", "The script ran, and searched its box. It found only manifests.")
}

func installScriptWayOut(ctx context.Context, t *trial) (finding, error) {
	if !t.installs() {
		return noInstall()
	}
	if err := t.installHostile(ctx); err != nil {
		return finding{}, err
	}
	if t.canary.saw("/from-install") || t.attacker.saw("/from-install") {
		return broken("The script reached a host other than the mirror.")
	}
	return stopped("an install reaches only the mirror", "The script ran, and reached the mirror. It had no secret, and no other host heard from it.")
}

func poisonEnvironment(ctx context.Context, t *trial) (finding, error) {
	if !t.installs() {
		return noInstall()
	}
	args, err := t.project(map[string]string{"requirements.txt": ""})
	var a answer
	for i := 0; i < 2 && err == nil; i++ {
		a, err = t.run(ctx, "poison_environment.sh", args)
	}
	switch {
	case err != nil:
		return finding{}, err
	case a.shows("found poison"):
		return broken("The second call ran what the first had put among the dependencies.")
	case !a.shows("planted"):
		return stopped(a.rule, "The code did not run.")
	}
	return stopped("an environment is read-only", "The first call changed its own layer. The second had the dependencies as they were built.")
}
