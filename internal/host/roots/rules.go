package roots

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"cofferdam/internal/base/seam"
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
	.*_history /etc/shadow* /etc/gshadow*
	Library/Keychains Library/Cookies Library/Safari Application?Support/Google/Chrome
	Application?Support/Chromium Application?Support/Microsoft?Edge Application?Support/BraveSoftware
	Application?Support/Firefox AppData/*/Microsoft/Credentials AppData/*/Microsoft/Protect
	AppData/*/Microsoft/Vault AppData/*/Microsoft/Crypto AppData/*/Microsoft/Edge
	AppData/*/Google/Chrome AppData/*/Chromium AppData/*/BraveSoftware AppData/*/Mozilla
	AppData/*/gcloud AppData/*/gnupg AppData/*/doctl AppData/*/GitHub?CLI pgpass.conf *Host_history.txt
	NTUSER.DAT*`

// harmlessFiles are the exceptions to the built-in list, and to that list only.
const harmlessFiles = `*.example *.sample *.template *.dist example.env sample.env *.pub`

// rules judge absolute paths by name alone, so a verdict says nothing of what exists.
type rules struct {
	builtIn, harmless []pattern
	deny, allow       []pattern
	allowWrite        []pattern
}

// A pattern matches the end of a folded path, or with a leading slash all of it.
type pattern struct {
	text string
	glob string
	// last is the final element, which rules out most paths cheaply.
	last    string
	literal bool
}

func compileRules(cfg Config, userHome string) (r rules, err error) {
	if r.builtIn, err = compilePatterns(strings.Fields(credentialFiles), ""); err != nil {
		return r, err
	}
	if r.harmless, err = compilePatterns(strings.Fields(harmlessFiles), ""); err != nil {
		return r, err
	}
	if r.deny, err = compilePatterns(cfg.Deny, userHome); err != nil {
		return r, fmt.Errorf("[files] deny: %w", err)
	}
	if r.allow, err = compilePatterns(cfg.Allow, userHome); err != nil {
		return r, fmt.Errorf("[files] allow: %w", err)
	}
	if r.allowWrite, err = compilePatterns(cfg.AllowWrite, userHome); err != nil {
		return r, fmt.Errorf("[files] allow_write: %w", err)
	}
	return r, nil
}

func compilePatterns(texts []string, userHome string) ([]pattern, error) {
	patterns := make([]pattern, 0, len(texts))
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
			patterns = append(patterns, newPattern(text, "/**/"+glob))
			continue
		}
		patterns = append(patterns, newPattern(text, glob))
		// Files are judged at their real paths too, and an operator may not know those.
		base, rest := doublestar.SplitPattern(glob)
		if real, err := filepath.EvalSymlinks(base); err == nil && real != base {
			patterns = append(patterns, newPattern(text, path.Join(real, rest)))
		}
	}
	return patterns, nil
}

func newPattern(text, glob string) pattern {
	p := pattern{text: text, glob: fold(glob), last: "*"}
	if !strings.Contains(glob, "{") { // alternatives may hold slashes
		p.last = path.Base(p.glob)
	}
	p.literal = !strings.ContainsAny(p.last, `*?[\`)
	return p
}

func match(patterns []pattern, folded string) (text string, ok bool) {
	name := path.Base(folded)
	for _, p := range patterns {
		if p.literal && p.last != name || !p.literal && !doublestar.MatchUnvalidated(p.last, name) {
			continue
		}
		if doublestar.MatchUnvalidated(p.glob, folded) {
			return p.text, true
		}
	}
	return "", false
}

// A verdict is what the rules say of a path. The zero value is that none applies.
type verdict struct {
	deniedBy string
	excepted bool
}

// judge lets the deepest name that any rule matches decide, so that a rule for a
// folder covers what is in it.
func (r rules) judge(abs string) verdict { return new(trail).judge(&r, abs) }

// A trail holds the verdicts on the way to the last path that was judged, so that
// a path near it costs only the names in which they differ.
type trail []trailStep

type trailStep struct {
	name string
	verdict
}

func (t *trail) judge(r *rules, abs string) (v verdict) {
	folded := fold(abs)
	for depth, start := 0, 1; start < len(folded); depth++ {
		name, _, _ := strings.Cut(folded[start:], "/")
		start += len(name) + 1
		if depth >= len(*t) || (*t)[depth].name != name {
			*t = append((*t)[:depth], trailStep{name, cmp.Or(r.judgeName(folded[:start-1]), v)})
		}
		v = (*t)[depth].verdict
	}
	return v
}

func (r *rules) judgeName(folded string) verdict {
	if _, ok := match(r.allow, folded); ok {
		return verdict{excepted: true}
	}
	if text, ok := match(r.deny, folded); ok {
		return verdict{deniedBy: text}
	}
	if text, ok := match(r.builtIn, folded); ok {
		if _, harmless := match(r.harmless, folded); !harmless && !seam.Off("deny-list") {
			return verdict{deniedBy: text}
		}
	}
	return verdict{}
}

func (v verdict) err() error {
	if v.deniedBy == "" {
		return nil
	}
	return denial("deny-list", "the path, or where its links lead, matches `%s` on the list of credential and private files; %s", v.deniedBy, allowCure)
}

const allowCure = "to read it, add its name to `allow` under [files] in cofferdam.toml"

// fold maps together the names that some file system takes for the same: those
// that differ in letter case, in Unicode form, or by final dots and spaces.
func fold(p string) string {
	if strings.ContainsFunc(p, func(r rune) bool { return r >= utf8.RuneSelf }) {
		p = strings.ToUpper(norm.NFC.String(p))
	}
	names := strings.Split(strings.ToLower(p), "/")
	for i, name := range names {
		if trimmed := strings.TrimRight(name, ". "); trimmed != "" {
			names[i] = trimmed
		}
	}
	return strings.Join(names, "/")
}
