package roots

import (
	"strings"
	"testing"
)

func TestCredentialFiles(t *testing.T) {
	for _, name := range []string{
		".env", ".ENV", ".Env.Production", "app/.env.local", ".env~", ".env.", "prod.env", ".ssh/config", ".SSH/known_hosts",
		".ſſh/config", "id_rsa", "backup/ID_ED25519", "tls/server.key", "tls/server.\u212aey", "cert.PEM", ".aws/credentials",
		".config/gcloud/credentials.db", ".kube/config", ".docker/config.json", ".netrc", ".npmrc", ".git-credentials",
		"service-account-prod.json", "terraform.tfstate", ".bash_history", ".ssh/notes.example",
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTree(t, "root/"+name, "root/direct -> "+name, "root/absolute -> $TOP/root/"+name, "root/chain -> direct", "root/self -> .")
			for _, path := range []string{name, "direct", "absolute", "chain", "self/" + name} {
				if refusal := tr.wantDenied(tr.set("root"), path, "deny-list"); !strings.Contains(refusal.Reason, "`allow`") {
					t.Errorf("%q names no cure", refusal.Reason)
				}
				tr.wantContent(tr.guarded(Config{Allow: []string{name}}, nil, "root"), path, "root/"+name)
			}
		})
	}
}

func TestFilesThatOnlyLookLikeCredentials(t *testing.T) {
	tr := newTree(t, "root/")
	for _, name := range []string{
		".env.example", ".env.local.sample", ".ENV.TEMPLATE", "environment.md", "env/main.py", "id_rsa.pub", "keys.go",
		"credentials/credentials.go", "docker/config.json", ".config/app.toml", "etc/shadow.css", ".gitignore",
	} {
		tr.make("root/" + name)
		tr.wantContent(tr.set("root"), name, "root/"+name)
	}
}

func TestCredentialNameForAnInnocentFile(t *testing.T) {
	tr := newTree(t, "root/settings", "root/.env -> settings", "root/via -> .env")
	tr.wantDenied(tr.set("root"), ".env", "deny-list")
	tr.wantDenied(tr.set("root"), "via", "deny-list")
	tr.wantContent(tr.set("root"), "settings", "root/settings")
}

func TestConfiguredRules(t *testing.T) {
	tr := newTree(t, "root/a.sqlite", "root/config/prod.yml", "root/prod.yml", "root/private/x", "root/private/.env.example",
		"root/private/README.md", "root/hr/pay", "root/sub/hr/pay", "root/legal/case", "alias -> root",
		"root/testdata/a.pem", "root/.env/lib/site.py", "root/.env/lib/id_rsa")
	set := tr.guarded(Config{
		Deny:  []string{"*.{sqlite,db}", "config/prod.yml", "private/", "~/root/hr", tr.path("alias/legal/**")},
		Allow: []string{"private/README.md", "testdata/**", ".env"},
	}, nil, "root")
	for _, path := range []string{"a.sqlite", "config/prod.yml", "private/x", "hr/pay", "legal/case", "private/.env.example"} {
		tr.wantDenied(set, path, "deny-list")
		tr.wantContent(tr.set("root"), path, "root/"+path)
	}
	for _, path := range []string{"prod.yml", "sub/hr/pay", "private/README.md", "testdata/a.pem", ".env/lib/site.py"} {
		tr.wantContent(set, path, "root/"+path)
	}
	tr.wantDenied(set, ".env/lib/id_rsa", "deny-list")
}

func TestBadPatterns(t *testing.T) {
	for _, text := range []string{"", "/", "[a", "../x", "~/x"} {
		if _, err := NewGuard(Config{Deny: []string{text}}, nil, ""); err == nil || !strings.Contains(err.Error(), "[files] deny") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestPrivateKeyUnderAnyName(t *testing.T) {
	tr := newTree(t)
	header := func(kind string) string { return "-----BEGIN " + kind + "-----\nAAAA\n" }
	for _, content := range []string{
		header("OPENSSH PRIVATE KEY"), "\n" + header("PRIVATE KEY"), header("PGP PRIVATE KEY BLOCK"),
		"PuTTY-User-Key-File-3: ssh-ed25519\n", "{\n  \"type\": \"service_account\",\n",
	} {
		tr.write("root/deploy", content)
		tr.wantDenied(tr.set("root"), "deploy", "private-key")
		tr.wantContent(tr.guarded(Config{Allow: []string{"deploy"}}, nil, "root"), "deploy", content)
	}
	for _, content := range []string{header("CERTIFICATE"), header("PUBLIC KEY"), "# Keys\n" + header("PRIVATE KEY")} {
		tr.write("root/deploy", content)
		tr.wantContent(tr.set("root"), "deploy", content)
	}
}
