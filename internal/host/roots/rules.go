package roots

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"cofferdam/internal/base/denylist"
)

// credentialFiles is the built-in deny list. `make reference` copies it into the manual.
const credentialFiles = `
	.env .env.* .env[-_~]* *.env .envrc .dev.vars
	.ssh id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key .gnupg
	*.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
	.aws .azure .oci .config/gcloud .config/doctl .kube kubeconfig *.kubeconfig
	.boto .s3cfg rclone.conf credentials.json application_default_credentials.json
	*accessKeys.csv client_secret*.json service[-_]account*.json
	*.tfstate *.tfstate.backup .terraformrc credentials.tfrc.json .vault-token
	.netrc _netrc .git-credentials .config/git/credentials .config/gh/hosts.yml
	.docker/config.json .npmrc .pypirc .cargo/credentials* .gem/credentials
	.pgpass .my.cnf .htpasswd .credentials.json .codex/auth.json
	.password-store .local/share/keyrings .mozilla .config/google-chrome .config/chromium
	.secrets .secrets.toml secrets.toml secrets.json secrets.yaml secrets.yml secrets.ini secrets.properties
	credentials.toml credentials.yaml credentials.yml credentials.ini credentials.csv *.secret *.secrets
	*.tfvars *.tfvars.json *.tfstate.*.backup .vault[-_]pass* vault[-_]pass*.txt sops/age/keys.txt *.agekey
	.dev.vars.* .Renviron .httr-oauth cypress.env.json http-client.private.env.json key.properties keystore.properties
	token.json token.pickle serviceAccountKey*.json *firebase-adminsdk*.json *.publishsettings *.keytab *.ovpn
	kaggle.json huggingface/token huggingface/stored_tokens .databrickscfg .sentryclirc .snowflake .dbt/profiles.yml
	.dockercfg .dockerconfigjson containers/auth.json .composer/auth.json .config/composer/auth.json
	opencode/auth.json .gemini/oauth_creds.json .config/hub .gitcookies .authinfo .mylogin.cnf .pg_service.conf
	.*_history /etc/shadow* /etc/gshadow*
	Library/Keychains Library/Cookies Library/Safari Application?Support/Google/Chrome
	Application?Support/Chromium Application?Support/Microsoft?Edge Application?Support/BraveSoftware
	Application?Support/Firefox AppData/*/Microsoft/Credentials AppData/*/Microsoft/Protect
	AppData/*/Microsoft/Vault AppData/*/Microsoft/Crypto AppData/*/Microsoft/Edge
	AppData/*/Google/Chrome AppData/*/Chromium AppData/*/BraveSoftware AppData/*/Mozilla
	AppData/*/gcloud AppData/*/gnupg AppData/*/doctl AppData/*/GitHub?CLI pgpass.conf *Host_history.txt
	NTUSER.DAT*`

// harmlessFiles are the exceptions to the built-in list, and to that list only.
const harmlessFiles = `*.example *.sample *.template *.dist example.env sample.env *.pub templates/secrets.y*ml`

// rules judge absolute paths by name alone, so a verdict says nothing of what exists.
type rules struct {
	denylist.Lists
	allowWrite []denylist.Pattern
}

func compileRules(cfg Config, userHome string) (r rules, err error) {
	if r.BuiltIn, err = compilePatterns(strings.Fields(credentialFiles), ""); err != nil {
		return r, err
	}
	if r.Harmless, err = compilePatterns(strings.Fields(harmlessFiles), ""); err != nil {
		return r, err
	}
	if r.Deny, err = compilePatterns(cfg.Deny, userHome); err != nil {
		return r, fmt.Errorf("[files] deny: %w", err)
	}
	if r.Allow, err = compilePatterns(cfg.Allow, userHome); err != nil {
		return r, fmt.Errorf("[files] allow: %w", err)
	}
	if r.allowWrite, err = compilePatterns(cfg.AllowWrite, userHome); err != nil {
		return r, fmt.Errorf("[files] allow_write: %w", err)
	}
	return r, nil
}

func compilePatterns(texts []string, userHome string) ([]denylist.Pattern, error) {
	patterns := make([]denylist.Pattern, 0, len(texts))
	for _, text := range texts {
		glob := path.Clean(text)
		if rest, ok := strings.CutPrefix(glob, "~/"); ok {
			if userHome == "" {
				return nil, fmt.Errorf("%q starts with ~, but the server has no home folder; write the whole path", text)
			}
			glob = path.Join(userHome, rest)
		}
		if glob == "." || glob == "/" || slices.Contains(strings.Split(glob, "/"), "..") || !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf(`%q is not a pattern; write it like "*.sqlite", "config/prod.yml" or "/srv/app/private/**"`, text)
		}
		if !path.IsAbs(glob) {
			patterns = append(patterns, denylist.NewPattern(text, "/**/"+glob))
			continue
		}
		patterns = append(patterns, denylist.NewPattern(text, glob))
		// Files are judged at their real paths too, and an operator may not know those.
		base, rest := doublestar.SplitPattern(glob)
		if real, err := filepath.EvalSymlinks(base); err == nil && real != base {
			patterns = append(patterns, denylist.NewPattern(text, path.Join(real, rest)))
		}
	}
	return patterns, nil
}

// judge lets the deepest name that any rule matches decide, so that a rule for a
// folder covers what is in it.
func (r rules) judge(abs string) denylist.Verdict { return new(trail).judge(&r, abs) }

// A trail holds the verdicts on the way to the last path that was judged, so that
// a path near it costs only the names in which they differ.
type trail []trailStep

type trailStep struct {
	name string
	denylist.Verdict
}

func (t *trail) judge(r *rules, abs string) (v denylist.Verdict) {
	folded := denylist.Fold(abs)
	for depth, start := 0, 1; start < len(folded); depth++ {
		name, _, _ := strings.Cut(folded[start:], "/")
		start += len(name) + 1
		if depth >= len(*t) || (*t)[depth].name != name {
			*t = append((*t)[:depth], trailStep{name, cmp.Or(r.Judge(folded[:start-1]), v)})
		}
		v = (*t)[depth].Verdict
	}
	return v
}

func denialFor(v denylist.Verdict) error {
	if v.DeniedBy == "" {
		return nil
	}
	return denial("deny-list", "the path, or where its links lead, matches `%s` on the list of credential and private files; %s", v.DeniedBy, allowCure)
}

const allowCure = "to read it, add its name to `allow` under [files] in cofferdam.toml"
