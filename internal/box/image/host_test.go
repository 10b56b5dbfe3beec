package image

import (
	"slices"
	"testing"
	"testing/fstest"
)

func TestMirrorComesFromTheHost(t *testing.T) {
	const public = "deb " + publicMirror + " trixie main\ndeb " + publicSecurityMirror + " trixie-security main\n"
	const own = "deb http://apt.example/debian trixie main\n"
	for name, c := range map[string]struct {
		files        map[string]string
		chosen, want string
	}{
		"no apt": {want: public},
		"one-line entries": {
			files: map[string]string{"sources.list": "# deb http://old.example/debian bookworm main\ndeb cdrom:[Debian 12]/ bookworm main\n" +
				"deb-src http://src.example/debian bookworm main\ndeb [arch=amd64] http://apt.example/debian bookworm main contrib\n"},
			want: own,
		},
		"stanzas": {
			files: map[string]string{"sources.list.d/debian.sources": "Types: deb\nEnabled: no\nURIs: http://off.example/\nSuites: trixie\n\n" +
				"Types: deb deb-src\n# URIs: http://old.example/\nURIs: http://apt.example/debian\nSuites:\n bookworm bookworm-updates\n\n" +
				"types: deb\nuris: https://apt.example/security\nsuites: bookworm-security\n"},
			want: own + "deb https://apt.example/security trixie-security main\n",
		},
		"cloud image": {
			files: map[string]string{
				"sources.list.d/debian.sources": "Types: deb\nURIs: mirror+file:///etc/apt/mirrors/debian.list\nSuites: trixie\n",
				"mirrors/debian.list":           "# nearest first\nhttp://apt.example/debian\tpriority:1\n",
			},
			want: own,
		},
		"a file of another name": {
			files: map[string]string{
				"sources.list.d/a-vendor.list": "deb https://vendor.example/ bookworm main\n",
				"sources.list.d/corp.list":     "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://apt.example/debian bookworm main\n",
			},
			want: own,
		},
		"Ubuntu with vendors": {
			files: map[string]string{
				"sources.list":                  "deb http://ubuntu.example/ubuntu noble main\ndeb [signed-by=/etc/vendor.gpg] https://vendor.example/ stable main\n",
				"sources.list.d/ubuntu.sources": "Types: deb\nURIs: http://ubuntu.example/ubuntu\nSuites: noble-security\n",
				"sources.list.d/browser.list":   "deb [arch=amd64] https://browser.example/deb stable main\n",
				"sources.list.d/old.list.save":  "deb http://old.example/debian bookworm-updates main\n",
			},
			want: public,
		},
		"chosen": {files: map[string]string{"sources.list": "deb http://other.example/ trixie main\n"}, chosen: "http://apt.example/debian", want: own},
	} {
		host := fstest.MapFS{}
		for path, text := range c.files {
			host["etc/apt/"+path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, err := debianSources(host, c.chosen); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
	_, err := debianSources(fstest.MapFS{}, "apt.example")
	wantError(t, err, mirrorVariable)
}

func TestOnlyNetworkSettingsEnterABuild(t *testing.T) {
	const kept = "Acquire::http::Proxy \"http://proxy.example:3142\";\nAcquire::http::Proxy::apt.example \"DIRECT\";\nAcquire::Check-Valid-Until \"false\";\n"
	const dropped = "Acquire::AllowInsecureRepositories \"1\";\nAcquire::https::Verify-Peer \"false\";\nAcquire::http::Proxy-Auto-Detect \"/bin/find\";\nAcquire::https::Proxy \"\";\n"
	if got := aptNetworkSettings(dropped + kept); got != kept {
		t.Errorf("apt gets %q", got)
	}
	got := installerVariables([]string{"API_KEY=secret", "HTTPS_PROXY=p", "COFFERDAM_TOKEN=secret", "PIP_INDEX_URL=i", "npm_config_registry=r"})
	if want := []string{"HTTPS_PROXY=p", "PIP_INDEX_URL=i", "npm_config_registry=r"}; !slices.Equal(got, want) {
		t.Errorf("installers get %v", got)
	}
}
