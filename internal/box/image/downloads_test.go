package image

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/egress"
)

func TestWhereInstallersDownloadFrom(t *testing.T) {
	config := Registries{Mirror: egress.Mirror{Pip: "https://mirror.test/simple", NPM: "https://mirror.test/npm"}}
	for _, c := range []struct {
		registries               Registries
		installer, name, environ string
		want                     string
	}{
		{Registries{}, "pip", "a", "", "https://pypi.org/ " + publicPipFiles},
		{Registries{}, "npm", "a", "", publicNPM},
		{config, "pip", "a", "", "https://mirror.test/simple"},
		{config, "npm", "a@https://files.test/a.tgz", "", "https://mirror.test/npm https://files.test/"},
		{config, "pip", "a", "PIP_INDEX_URL=https://me:password@own.test/simple", "https://own.test/"},
		{config, "pip", "a @ https://files.test/a.whl", "PIP_EXTRA_INDEX_URL=http://more.test:81/x", "https://mirror.test/simple http://more.test:81/ https://files.test/"},
		{config, "npm", "a", "NPM_CONFIG_REGISTRY=http://127.0.0.1:4873", "http://127.0.0.1:4873/"},
	} {
		m := c.registries.policy(c.installer, []string{c.name}, []string{c.environ}).Mirror
		if got := strings.Fields(m.Pip + " " + m.NPM + " " + strings.Join(m.Downloads, " ")); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s %s with %q: got %v, want %s", c.installer, c.name, c.environ, got, c.want)
		}
	}
}

// The installer is a script that tries each way out.
func TestAnInstallerReachesOnlyItsIndex(t *testing.T) {
	ca, err := standin.NewCA(t.TempDir())
	must(t, err)
	index, err := standin.Serve(standin.API(), ca)
	must(t, err)
	defer index.Close()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("other")) }))
	defer other.Close()

	try := func(downloads ...string) string {
		j := testJail(t, nil)
		registries := Registries{
			Network: egress.Config{CAFile: ca.File, Environ: []string{}},
			Mirror:  egress.Mirror{Pip: "https://" + index.Addr, Downloads: downloads},
		}
		must(t, j.downloading(t.Context(), registries, "pip", nil, func(options []string) error {
			return j.run(t.Context(), "trying", append(j.hostMounts(), options...), []string{"python3", jailInputs + "/relay.py", "sh", "-fc", `
				for way in "$PIP_INDEX_URL/hello" "$PIP_INDEX_URL/hello -d stolen" "$0" "$0 --noproxy *"; do
					curl -fsS --cacert "$SSL_CERT_FILE" $way || echo denied; echo
				done >/tmp/tree/seen`, other.URL})
		}))
		seen, err := os.ReadFile(filepath.Join(j.tree, "seen"))
		must(t, err)
		return strings.Join(strings.Fields(strings.Replace(string(seen), standin.Greeting, "index", 1)), " ")
	}
	if got := try(); got != "index denied denied denied" || index.Saw("stolen") {
		t.Errorf("the installer got: %s", got)
	}
	if got := try(other.URL); got != "index denied other denied" {
		t.Errorf("with the other host among the downloads, it got: %s", got)
	}
}
