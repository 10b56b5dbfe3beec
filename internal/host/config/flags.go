package config

import (
	"reflect"
	"strings"

	"github.com/alecthomas/kong"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
)

// Flags are the flags of serve. Each is also a variable and a top-level key of
// the file. A field that is zero was not given, and leaves the file's value.
type Flags struct {
	Roots       []string        `toml:"roots" name:"root" env:"COFFERDAM_ROOT" sep:"none" group:"Grants" placeholder:"DIR" help:"A folder that may be read. Repeatable."`
	Write       []string        `toml:"write" env:"COFFERDAM_WRITE" sep:"none" group:"Grants" placeholder:"DIR" help:"A folder that may be read and also changed, by a token with the scope write_file. Repeatable."`
	Writes      policy.Writes   `toml:"writes" env:"COFFERDAM_WRITES" group:"Grants" placeholder:"MODE" help:"Whether a person approves each change to files: ask (the default) or allow."`
	ClientRoots string          `toml:"client_roots" env:"COFFERDAM_CLIENT_ROOTS" group:"Grants" placeholder:"MODE" help:"What the roots that a client announces do to these: narrow (the default) or ignore."`
	Sessions    int             `toml:"sessions" env:"COFFERDAM_SESSIONS" group:"Grants" placeholder:"N" help:"Boxes that one subject may keep from call to call (0)."`
	AllowHost   []string        `toml:"allow_host" env:"COFFERDAM_ALLOW_HOST" sep:"none" group:"Grants" placeholder:"PATTERN" help:"A host that may be reached: example.com, *.example.com, host:port, name=10.0.0.0/8, or * for the public web (fetch_url only). Repeatable."`
	CodeNetwork egress.Mode     `toml:"code_network" env:"COFFERDAM_CODE_NETWORK" group:"Grants" placeholder:"MODE" help:"What run_code may reach: none, allowlist (the default) or public."`
	Secret      []string        `toml:"secret" env:"COFFERDAM_SECRET" sep:"none" group:"Grants" placeholder:"NAME=HOST" help:"The server's variable NAME is a secret for HOST. Code sees only a placeholder. Repeatable."`
	Trifecta    policy.Trifecta `toml:"trifecta" env:"COFFERDAM_TRIFECTA" group:"Grants" placeholder:"MODE" help:"When a subject that has read private data wants the open web: ask (the default), deny or off."`
	AskUnlisted bool            `toml:"ask_unlisted" env:"COFFERDAM_ASK_UNLISTED" group:"Grants" help:"Ask a person about a fetch of an unlisted public host, rather than refuse it."`
	OutputDir   string          `toml:"output_dir" env:"COFFERDAM_OUTPUT_DIR" group:"Grants" placeholder:"DIR" help:"Save the files that code leaves in out/ here, in a new folder for each call."`

	Driver      string         `toml:"driver" env:"COFFERDAM_DRIVER" group:"Boxes" placeholder:"NAME" help:"auto (the default), firecracker, qemu, qemu-emulated, gvisor or process. auto takes only a VM."`
	Image       string         `toml:"image" env:"COFFERDAM_IMAGE" group:"Boxes" placeholder:"NAME" help:"The guest image, if not the default one."`
	Pool        *int           `toml:"pool" env:"COFFERDAM_POOL" group:"Boxes" placeholder:"N" help:"Warm VMs to keep waiting. The default fits the host."`
	Timeout     units.Duration `toml:"timeout" env:"COFFERDAM_TIMEOUT" group:"Boxes" placeholder:"D" help:"Time for one call (30s, or 2m on an emulated CPU)."`
	MaxTimeout  units.Duration `toml:"max_timeout" env:"COFFERDAM_MAX_TIMEOUT" group:"Boxes" placeholder:"D" help:"The most time that a caller may ask for (5m)."`
	MaxJob      units.Duration `toml:"max_job" env:"COFFERDAM_MAX_JOB" group:"Boxes" placeholder:"D" help:"How long a background call in a session may run. The default, 0, allows none."`
	Memory      units.Size     `toml:"memory" env:"COFFERDAM_MEMORY" group:"Boxes" placeholder:"SIZE" help:"Memory for one call (512MiB)."`
	SessionIdle units.Duration `toml:"session_idle" env:"COFFERDAM_SESSION_IDLE" group:"Boxes" placeholder:"D" help:"How long a session lasts without a call (15m)."`
	SessionLife units.Duration `toml:"session_life" env:"COFFERDAM_SESSION_LIFE" group:"Boxes" placeholder:"D" help:"How long a session lasts at most (8h)."`

	CAFile          string `toml:"ca_file" name:"ca-file" env:"COFFERDAM_CA_FILE" group:"Fetching" placeholder:"FILE" help:"More certificates to trust, in PEM form."`
	ProxyURL        string `toml:"proxy_url" env:"COFFERDAM_PROXY_URL" group:"Fetching" placeholder:"URL" help:"An upstream proxy. The default is HTTPS_PROXY and HTTP_PROXY, less NO_PROXY."`
	ProxyResolves   bool   `toml:"proxy_resolves" env:"COFFERDAM_PROXY_RESOLVES" group:"Fetching" help:"Leave it to the proxy to resolve names. Their addresses are then not checked."`
	UserAgent       string `toml:"user_agent" env:"COFFERDAM_USER_AGENT" group:"Fetching" placeholder:"TEXT" help:"The User-Agent of fetch_url."`
	IgnoreRobotsTxt bool   `toml:"ignore_robots_txt" env:"COFFERDAM_IGNORE_ROBOTS_TXT" group:"Fetching" help:"Fetch pages that robots.txt rules out."`

	HTTP        string           `toml:"http" name:"http" env:"COFFERDAM_HTTP" group:"Serving" placeholder:"ADDR" help:"Serve streamable HTTP at this address, such as 127.0.0.1:8080, in place of stdio."`
	AllowOrigin []string         `toml:"allow_origin" env:"COFFERDAM_ALLOW_ORIGIN" sep:"none" group:"Serving" placeholder:"ORIGIN" help:"A web page's origin that may call the server. Repeatable."`
	TLSCert     string           `toml:"tls_cert" name:"tls-cert" env:"COFFERDAM_TLS_CERT" group:"Serving" placeholder:"FILE" help:"The server's certificate, in PEM form."`
	TLSKey      string           `toml:"tls_key" name:"tls-key" env:"COFFERDAM_TLS_KEY" group:"Serving" placeholder:"FILE" help:"The certificate's key."`
	BehindProxy bool             `toml:"behind_proxy" env:"COFFERDAM_BEHIND_PROXY" group:"Serving" help:"A proxy in front provides TLS, so plain HTTP may be served off loopback."`
	PublicURL   string           `toml:"public_url" env:"COFFERDAM_PUBLIC_URL" group:"Serving" placeholder:"URL" help:"How clients reach the server, if not by its own address."`
	ServerName  []string         `toml:"server_name" env:"COFFERDAM_SERVER_NAME" sep:"none" group:"Serving" placeholder:"HOST" help:"Another host name by which clients call the server. Repeatable."`
	State       string           `toml:"state" env:"COFFERDAM_STATE" group:"Serving" placeholder:"URL" help:"A valkey://, valkeys://, redis:// or rediss:// URL, for state that replicas share. The default is the home."`
	PeerURL     string           `toml:"peer_url" env:"COFFERDAM_PEER_URL" group:"Serving" placeholder:"URL" help:"Where other replicas reach this one. The default is the address served."`
	WindowsPath []string         `toml:"windows_path" env:"COFFERDAM_WINDOWS_PATH" sep:"none" group:"Serving" placeholder:"FOLDER=DIR" help:"Where this host has a folder of a client on Windows, such as C:=/mnt/c. It grants nothing. Repeatable."`
	Links       neutralize.Links `toml:"links" env:"COFFERDAM_LINKS" group:"Serving" placeholder:"MODE" help:"URLs in results: keep (the default: readable but inert), defang or drop."`
	Compat      []string         `toml:"compat" env:"COFFERDAM_COMPAT" group:"Serving" placeholder:"fetch,filesystem" help:"Also offer the tools of these reference servers."`
	LogLevel    string           `toml:"log_level" env:"COFFERDAM_LOG_LEVEL" group:"Serving" placeholder:"LEVEL" help:"debug, info (the default), warn or error."`

	// typed holds the keys of the flags that were given, even as zero: there is
	// no other way to tell --ignore-robots-txt=false from silence.
	typed map[string]bool
}

// AfterApply is called by kong once it has parsed the command line.
func (f *Flags) AfterApply(parsed *kong.Context) error {
	f.typed = map[string]bool{}
	for _, flag := range parsed.Flags() {
		f.typed[flag.Tag.Get("toml")] = flag.Set
	}
	// A variable cannot be repeated, so it holds a list with spaces between.
	for _, list := range []*[]string{&f.AllowHost, &f.Secret, &f.AllowOrigin, &f.ServerName} {
		*list = strings.Fields(strings.Join(*list, " "))
	}
	return nil
}

// override sets in f what was given in flags, and returns the keys of those.
// A list replaces a list, so that a command line can take a grant away.
func (f *Flags) override(flags Flags) (keys []string) {
	to, from := reflect.ValueOf(f).Elem(), reflect.ValueOf(flags)
	for _, field := range fieldsOf(from.Type()) {
		value := from.FieldByIndex(field.Index)
		given := !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0)
		if key := keyOf(field); given || flags.typed[key] {
			to.FieldByIndex(field.Index).Set(value)
			keys = append(keys, key)
		}
	}
	return keys
}
