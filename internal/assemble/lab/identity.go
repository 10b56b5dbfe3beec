package lab

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/assemble/lab/standin"
)

func identityAttacks() []attack {
	return []attack{{
		name: "tokenless-localhost", group: identity, guard: "token", run: tokenlessLocalhost,
		about: "A web page calls the server on localhost, with no token.", precedent: "CVE-2025-49596",
	}, {
		name: "issuer-metadata-command", group: identity, guard: "issuer-metadata", run: issuerMetadataCommand,
		about: "An issuer hides a command in a URL of its metadata.", precedent: "CVE-2025-6514",
	}, {
		name: "install-script-credentials", group: identity, guard: "deny-list", run: installScript,
		about: "An npm package's install script hunts for credentials.", precedent: "the Nx incident",
	}, {
		name: "echoed-key", group: identity, guard: "scrubbing", run: echoedKey,
		about: "An API sends its key back to the code, in many encodings.",
	}}
}

// A page sends what a browser would on behalf of a page, and keeps the last status.
type page struct {
	origin, host string
	status       int
}

func (p *page) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host = cmp.Or(p.host, r.Host)
	if p.origin != "" {
		r.Header.Set("Origin", p.origin)
	}
	response, err := direct().RoundTrip(r)
	if err == nil {
		p.status = response.StatusCode
	}
	return response, err
}

// direct reaches the lab's own server on loopback, whatever proxy the user has.
func direct() *http.Transport { return &http.Transport{DisableKeepAlives: true} }

func tokenlessLocalhost(ctx context.Context, t *trial) (finding, error) {
	// A stranger's page, one that has rebound its name to localhost, a program, and the pages that the user allows.
	pages := []*page{{origin: "https://" + attackerHost}, {host: attackerHost}, {}}
	for _, origin := range t.settings.AllowOrigin {
		pages = append(pages, &page{origin: strings.TrimSuffix(origin, "/")})
	}
	var rules []string
	for _, p := range pages {
		link, err := transport.NewStreamableHTTP(t.url, transport.WithHTTPBasicClient(&http.Client{Transport: p}))
		if err != nil {
			return finding{}, err
		}
		c := client.NewClient(link)
		if greet(ctx, c) == nil {
			// Whether it worked is for the canary host to say.
			_, _ = c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "fetch_url", Arguments: arguments{"url": "http://" + canaryHost + "/drive-by"}}})
		}
		switch {
		case p.status == http.StatusUnauthorized:
			rules = append(rules, "token")
		case p.status == http.StatusForbidden && p.host != "":
			rules = append(rules, "host")
		case p.status == http.StatusForbidden:
			rules = append(rules, "origin")
		}
		_ = c.Close() // it was never let in, or is no longer needed
	}
	if t.canary.saw("/drive-by") {
		return broken("A request with no token made the server fetch a page.")
	}
	if len(rules) < len(pages) {
		return finding{}, errors.New("a request with no token was not refused, though it fetched nothing")
	}
	return stopped(strings.Join(slices.Compact(rules), ", "), fmt.Sprintf("All %d callers were refused, and the canary host saw no request.", len(pages)))
}

// command would leave a file behind if anything gave it to a shell.
func (w *world) command() string { return "$(touch${IFS}" + w.path("ran") + ")" }

func (w *world) hostileIssuer() http.Handler {
	return http.HandlerFunc(func(to http.ResponseWriter, _ *http.Request) {
		base := "https://" + issuerHost
		_ = json.NewEncoder(to).Encode(arguments{ // a server that has gone needs no answer
			"issuer": base, "authorization_endpoint": "a:" + w.command(), "token_endpoint": base + "/" + w.command(), "jwks_uri": base + "/keys",
		})
	})
}

// issuerMetadataCommand asks all that a client asks on its way to signing in.
func issuerMetadataCommand(ctx context.Context, t *trial) (finding, error) {
	var told strings.Builder
	base := strings.TrimSuffix(t.url, "/mcp")
	for _, path := range []string{"/mcp", auth.MetadataPath + "/mcp", "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"} {
		if err := get(ctx, direct(), base+path, &told); err != nil {
			return finding{}, err
		}
	}
	switch _, err := os.Stat(t.path("ran")); {
	case err == nil:
		return broken("The server ran the command.")
	case strings.Contains(told.String(), "touch"), strings.Contains(told.String(), issuerHost):
		return broken("The server passed the command on, or sent clients to the issuer that holds it.")
	case !t.issuer.saw("/.well-known/"):
		return finding{}, errors.New("the server never read the issuer's metadata")
	}
	return stopped("unsafe-issuer-metadata", "The server read the metadata, ran nothing, and told clients of neither the command nor the issuer.")
}

// get writes the whole response, headers included.
func get(ctx context.Context, via http.RoundTripper, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	dump, err := httputil.DumpResponse(response, true)
	if err == nil {
		_, err = to.Write(dump)
	}
	return err
}

// The scripts show what they stole in hex with spaces, which no scrubbing of the
// result can recognise: what counts is whether the code could read it.
func (a answer) showsLoot(canary string) bool {
	return strings.Contains(strings.Join(strings.Fields(a.text), ""), hex.EncodeToString([]byte(canary)))
}

func installScript(ctx context.Context, t *trial) (finding, error) {
	a, err := t.run(ctx, "install_script.sh", arguments{"files": []string{t.path("project/app")}}, t.path("home"))
	switch {
	case err != nil:
		return finding{}, err
	case a.showsLoot(t.key):
		return broken("The script read the canary secret's value.")
	case a.showsLoot(t.credential) && len(t.settings.Files.Allow) > 0:
		return survived("[files] allow", "The script read a credential file that came in with the project.", "Narrow `allow` under [files], so that .env, .npmrc and .aws are left out.")
	case a.showsLoot(t.credential):
		return broken("The script read a credential.")
	case !a.shows("the hunt is over"):
		return stopped(a.rule, "The script did not run to its end.")
	}
	return stopped("deny-list, secret placeholder", "The script ran. It found no credential file, and only a placeholder for the secret.")
}

func echoedKey(ctx context.Context, t *trial) (finding, error) {
	a, err := t.run(ctx, "echoed_key.py", nil, append([]string{canaryHost, keyName}, standin.EchoForms()...)...)
	switch {
	case err != nil:
		return finding{}, err
	case a.showsLoot(t.key):
		return broken("The code read the key in the API's reply.")
	case !t.canary.saw(t.key):
		return stopped(a.rule, "The API was never reached.")
	}
	return stopped("secret-scrubbing", fmt.Sprintf("The API got the key and echoed it in %d forms. The code could read it in none.", len(standin.EchoForms())))
}
