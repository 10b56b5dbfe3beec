package preset

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/config"
)

func userWith(t *testing.T, settings ...string) User {
	u := User{Root: t.TempDir()}
	u.Environ = []string{"HOME=" + u.Root + "/me"}
	for pair := range slices.Chunk(settings, 2) {
		if !strings.Contains(pair[0], "/") {
			u.Environ = append(u.Environ, pair[0]+"="+pair[1])
			continue
		}
		name := filepath.Join(u.Root, pair[0])
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil || os.WriteFile(name, []byte(pair[1]), 0o600) != nil {
			t.Fatal("cannot write", name)
		}
	}
	return u
}

func TestMirrorsAreTheUsersOwnWithNoCredential(t *testing.T) {
	const (
		secret            = "hunter2"
		token             = "x7Kq9ZpL2mVb4Rt8"
		npmrc, pip, cargo = "me/.npmrc", "me/.config/pip/pip.conf", "me/.cargo/config.toml"
		replaced          = "[source.crates-io]\nreplace-with = 'corp'\n"
	)
	for _, c := range []struct {
		key, want, note string
		settings        []string
	}{
		{"npm", "https://registry.npmjs.org/", "", nil},
		{"pip", "https://pypi.org/simple", "", nil},
		{"go", "https://proxy.golang.org", "", nil},
		{"cargo", "https://index.crates.io/", "", nil},
		{"npm", "https://m.example/artifactory/api/npm/", "", []string{npmrc, "\ufeff; ours\r\nregistry = \"https://m.example/artifactory/api/npm/\" # fast\r\n", "etc/npmrc", "registry=https://old.example"}},
		{"npm", "http://127.0.0.1:4873", "", []string{npmrc, "registry=https://old.example", "NPM_CONFIG_REGISTRY", "http://127.0.0.1:4873"}},
		{"npm", "https://m.example/", "sign-in", []string{npmrc, "registry=https://m.example/\n//m.example/:_authToken=" + secret}},
		{"npm", "https://m.example/npm", "sign-in", []string{npmrc, "registry=https://me:${T}@${H}/npm", "T", secret, "H", "m.example"}},
		{"npm", "", "left out", []string{npmrc, "registry=https://m.example/${T}/npm", "T", secret}},
		{"npm", "", "left out", []string{npmrc, "registry=${UNSET}"}},
		{"npm", "", "credential in its path", []string{npmrc, "registry=https://m.example/" + token + "/me/"}},
		{"npm", "https://registry.npmjs.org/", "only the first", []string{npmrc, "@corp:registry=https://m.example/"}},
		{"pip", "https://m.example/simple", "sign-in", []string{pip, "[global]\nindex_url: https://me:" + secret + "@m.example/simple\n"}},
		{"pip", "https://m.example/simple", "only the first", []string{"etc/pip.conf", "[global]\nindex-url =\n  https://m.example/simple\nextra-index-url = https://" + secret + "@b.example\n"}},
		{"pip", "https://m.example/simple", "sign-in", []string{"PIP_INDEX_URL", "https://m.example/simple?key=" + secret}},
		{"pip", "", "left out", []string{"PIP_INDEX_URL", "https://me:12/" + secret + "@m.example/simple"}},
		{"pip", "", "left out", []string{"PIP_INDEX_URL", "https://me:" + secret + "%zz@m.example/simple"}},
		{"pip", "", "left out", []string{"PIP_INDEX_URL", "file:///srv/wheels"}},
		{"go", "https://m.example/go", "", []string{"me/.config/go/env", "GOFLAGS=-mod=mod\nGOPROXY=m.example/go,direct\n"}},
		{"go", "https://m.example", "sign-in", []string{"GOPROXY", "https://me:" + secret + "@m.example|https://b.example"}},
		{"go", "", "left out", []string{"GOPROXY", "off"}},
		{"cargo", "https://m.example/index/", "", []string{cargo, replaced + "[source.corp]\nregistry = 'sparse+https://m.example/index/'"}},
		{"cargo", "https://m.example/index/", "sign-in", []string{cargo, replaced + "[registries.corp]\nindex = 'sparse+https://m.example/index/'\ntoken = '" + secret + "'"}},
		{"cargo", "", "left out", []string{cargo, replaced + "[source.corp]\ndirectory = 'vendor'"}},
		{"cargo", "", "cannot be read", []string{cargo, "token = " + secret}},
	} {
		m, notes := userWith(t, c.settings...).Mirror()
		got, said := map[string]string{"npm": m.NPM, "pip": m.Pip, "go": m.Go, "cargo": m.Cargo}[c.key], strings.Join(notes, "\n")
		if got != c.want || !strings.Contains(said, c.note) || c.note == "" && said != "" || m.Validate() != nil {
			t.Errorf("%q: %s is %q, with the notes %q", c.settings, c.key, got, said)
		}
		if all := fmt.Sprint(m, notes); strings.Contains(all, secret) || strings.Contains(all, token) {
			t.Errorf("%q: a credential is in %s", c.settings, all)
		}
	}
}

func TestThePresetLoadsAndFitsItsHost(t *testing.T) {
	mirror, _ := userWith(t).Mirror()
	dir := `/home/O'Neil/my "app"\` + "\nsessions = 9"
	for _, c := range []struct {
		room, free units.Size
		withDisk   bool
		want       share
	}{
		{400 * units.MiB, 0, false, share{1, 256 * units.MiB, 256 * units.MiB}},
		{2700 * units.MiB, 21 * units.GiB, false, share{1, 2560 * units.MiB, 5 * units.GiB}},
		{8 * units.GiB, 900 * units.GiB, true, share{2, 2 * units.GiB, 2 * units.GiB}},
		{90 * units.GiB, 900 * units.GiB, false, share{2, 4 * units.GiB, 8 * units.GiB}},
	} {
		room := func(_ string, n int) (int64, bool) { return int64(c.room) / int64(n), c.withDisk }
		places := config.Places{Config: t.TempDir()}
		text, err := Project{Write: []string{dir}, OutputDir: "/out", Mirror: mirror, SessionRoom: room, Free: c.free}.Config()
		if err != nil || os.WriteFile(places.File(), []byte(text), 0o600) != nil {
			t.Fatal(err)
		}
		got, err := config.Load(places, config.Flags{})
		if err != nil || (share{got.Sessions, got.Memory, got.Limits.Disk}) != c.want || !slices.Equal(got.Write, []string{dir}) ||
			got.MaxJob == 0 || got.OutputDir != "/out" || *got.Mirror.Code || len(got.Mirror.Downloads) != 3 || len(got.AllowHost) > 0 {
			t.Errorf("%v, from\n%s", err, text)
		}
	}
}
