package egress

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/secrets"
)

// maxInflated bounds the work that one small gzip reply can cost the host.
const maxInflated = 256 * units.MiB

// addSecrets adds the rule's headers, then swaps each placeholder that is in its
// secret's header, on HTTPS, to its secret's host. Any other stays as it is.
func (c *Call) addSecrets(ctx context.Context, x *request) error {
	for name, value := range x.rule.headers {
		withheld := slices.ContainsFunc(c.rules.secrets, func(secret *secrets.Secret) bool {
			return holds(value, secret) && !x.mayCarry(secret)
		})
		// What fetch_url sets are only defaults; what code sets is its choice.
		if !withheld && (x.use == forFetch || len(x.header[name]) == 0) {
			x.header.Set(name, value)
		}
	}
	for _, secret := range c.rules.secrets {
		for name, values := range x.header {
			for i, value := range values {
				if !holds(value, secret) {
					continue
				}
				if name != secret.Header || !x.mayCarry(secret) {
					c.noteMisplaced(x, secret)
					continue
				}
				actual, err := c.secretValue(ctx, secret)
				if err != nil {
					return err
				}
				values[i] = swap(value, secret.Placeholder(), actual)
				x.secrets = append(x.secrets, secret.Name)
				c.record.secretUsed(secret.Name)
			}
		}
		if strings.Contains(x.url.String(), secret.Placeholder()) {
			c.noteMisplaced(x, secret)
		}
	}
	return nil
}

func (x *request) mayCarry(secret *secrets.Secret) bool {
	// TRACE asks the server for an echo.
	return x.url.Scheme == "https" && !x.anonymous && !strings.EqualFold(x.method, http.MethodTrace) && slices.Contains(secret.Hosts, x.target)
}

func (c *Call) noteMisplaced(x *request, secret *secrets.Secret) {
	text := fmt.Sprintf("$%s went to %s as a placeholder: its value is put only in the %s header, over HTTPS, to %s",
		secret.Name, x.target, secret.Header, secret.Hosts[0])
	c.record.note(text)
	c.record.alert(audit.AlertSecret, "misplaced "+secret.Name, text)
}

// secretValue reads a secret once for the call.
func (c *Call) secretValue(ctx context.Context, secret *secrets.Secret) (string, error) {
	c.mu.Lock()
	value, known := c.values[secret]
	c.mu.Unlock()
	if known {
		return value, nil
	}
	value, err := secret.Value(ctx)
	if err != nil {
		// The cause names the server's files, which are not the caller's business.
		c.egress.config.Log.Error("cannot read a secret", "error", err)
		return "", fmt.Errorf("the server cannot read the secret %s; its log says why", secret.Name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[*secrets.Secret]string{}
	}
	c.values[secret] = value
	return value, nil
}

func holds(value string, secret *secrets.Secret) bool {
	credentials, _ := basicCredentials(value)
	return strings.Contains(value, secret.Placeholder()) || strings.Contains(credentials, secret.Placeholder())
}

func swap(value, placeholder, actual string) string {
	if credentials, ok := basicCredentials(value); ok {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(credentials, placeholder, actual)))
	}
	return strings.ReplaceAll(value, placeholder, actual)
}

// basicCredentials decodes "Basic dXNlcjpwYXNz" to "user:pass".
func basicCredentials(value string) (string, bool) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	return string(decoded), err == nil
}

// askForScrubbable asks for a reply that the scrubber can read whole. Ranges
// could fetch an echoed value in halves.
func askForScrubbable(header http.Header) {
	header.Set("Accept-Encoding", "gzip")
	for _, name := range []string{"Range", "If-Range", "Request-Range", "Accept-Charset"} {
		header.Del(name)
	}
}

// scrubReply scrubs the headers and returns the body, inflated and scrubbed.
func (c *Call) scrubReply(x *request, resp *http.Response) (io.Reader, error) {
	scrubber := c.egress.vault.Scrubber()
	found := func() {
		c.record.alert(audit.AlertSecret, "echo "+x.target.Host, x.target.String()+" sent a secret's value back, and it was scrubbed")
	}
	for name, values := range resp.Header {
		if scrubber.String(name) != name {
			delete(resp.Header, name)
			found()
		}
		for i, value := range values {
			if values[i] = scrubber.String(value); values[i] != value {
				found()
			}
		}
	}
	resp.Header.Del("Accept-Ranges")

	var body io.Reader = resp.Body
	switch encoding := strings.ToLower(strings.Join(resp.Header["Content-Encoding"], ",")); encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		resp.Header.Del("Content-Encoding")
		resp.Header.Del("Content-Length")
		resp.ContentLength = -1
		body = &inflater{source: body, tooLarge: deny(x.target, ruleScrub, "its reply inflates to more than "+units.Size(maxInflated).String(), "ask for less at a time")}
	default:
		return nil, deny(x.target, ruleScrub, fmt.Sprintf("it holds a secret and replied in the encoding %.40q, which cannot be scrubbed", encoding), "it must reply in gzip or unencoded, as it was asked to")
	}
	return scrubber.Reader(body, found), nil
}

// An inflater starts at the first read, so that a slow body does not delay the headers.
type inflater struct {
	source   io.Reader
	tooLarge error
	gzip     *gzip.Reader
	size     int64
}

func (f *inflater) Read(p []byte) (int, error) {
	if f.gzip == nil {
		var err error
		if f.gzip, err = gzip.NewReader(f.source); err != nil {
			return 0, err
		}
	}
	n, err := f.gzip.Read(p)
	if f.size += int64(n); f.size > maxInflated {
		return 0, f.tooLarge
	}
	return n, err
}
