package auth

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/pelletier/go-toml/v2"
)

// A mock is a provider as it documents itself, set up as its recipe says.
type mock struct {
	issuer, host string
	// metadata has all the URLs that the provider lists. Those that start with a
	// slash are on its host.
	metadata map[string]any
	// keyFields are what its keys have besides their numbers.
	keyFields map[string]any
	// grant gives the claims of a token for a client that asks for these scopes.
	grant func(scopes []string) map[string]any
	// idToken is how a token that only signs a person in differs from that.
	idToken map[string]any
	tokenID string
}

func under(prefix string, paths map[string]any) map[string]any {
	for name, path := range paths {
		if text, ok := path.(string); ok && strings.HasPrefix(text, "/") {
			paths[name] = prefix + text
		}
	}
	return paths
}

func entra() mock {
	const tenant = "https://login.microsoftonline.com/TENANT-ID"
	return mock{
		issuer: tenant + "/v2.0", host: "login.microsoftonline.com",
		metadata: under(tenant, map[string]any{
			"jwks_uri": "/discovery/v2.0/keys", "authorization_endpoint": "/oauth2/v2.0/authorize", "token_endpoint": "/oauth2/v2.0/token",
			"device_authorization_endpoint": "/oauth2/v2.0/devicecode", "end_session_endpoint": "/oauth2/v2.0/logout", "kerberos_endpoint": "/kerberos",
			"userinfo_endpoint": "https://graph.microsoft.com/oidc/userinfo", "rbac_url": "https://pas.windows.net", "tenant_region_scope": nil,
		}),
		keyFields: map[string]any{"x5t": "k", "x5c": []string{"MIIC"}, "issuer": tenant + "/v2.0", "cloud_instance_name": "microsoftonline.com"},
		grant: func(scopes []string) map[string]any {
			var short []string
			for _, scope := range scopes {
				name, ours := strings.CutPrefix(scope, testAudience+"/")
				if !ours {
					// A bare name is taken for one of Microsoft Graph's.
					return map[string]any{"aud": "00000003-0000-0000-c000-000000000000"}
				}
				short = append(short, name)
			}
			return map[string]any{
				"aud": "API-CLIENT-ID", "scp": strings.Join(short, " "), "sub": "Kq0X7d_w-Zl", "oid": "5b1f", "tid": "TENANT-ID",
				"azp": "MCP-CLIENT-ID", "uti": "Zr4tA0", "ver": "2.0",
			}
		},
		idToken: map[string]any{"aud": "MCP-CLIENT-ID"}, tokenID: "Zr4tA0",
	}
}

func auth0() mock {
	const tenant = "https://TENANT.us.auth0.com"
	return mock{
		issuer: tenant + "/", host: "tenant.us.auth0.com",
		metadata: under(tenant, map[string]any{
			"jwks_uri": "/.well-known/jwks.json", "authorization_endpoint": "/authorize", "token_endpoint": "/oauth/token",
			"device_authorization_endpoint": "/oauth/device/code", "userinfo_endpoint": "/userinfo", "mfa_challenge_endpoint": "/mfa/challenge",
			"registration_endpoint": "/oidc/register", "revocation_endpoint": "/oauth/revoke", "end_session_endpoint": "/oidc/logout",
			"backchannel_authentication_endpoint": "/bc-authorize",
			"global_token_revocation_endpoint":    "/oauth/global-token-revocation/connection/{connectionName}",
		}),
		keyFields: map[string]any{"alg": "RS256", "x5t": "k", "x5c": []string{"MIID"}},
		grant: func(scopes []string) map[string]any {
			return map[string]any{"aud": []string{testAudience, tenant + "/userinfo"}, "scope": strings.Join(scopes, " "), "sub": "auth0|65a1", "azp": "client"}
		},
		idToken: map[string]any{"aud": "client"}, tokenID: "sha256:",
	}
}

func okta() mock {
	const server = "https://ORG.okta.com/oauth2/SERVER-ID"
	return mock{
		issuer: server, host: "org.okta.com",
		metadata: under(server+"/v1", map[string]any{
			"jwks_uri": "/keys", "authorization_endpoint": "/authorize", "token_endpoint": "/token", "userinfo_endpoint": "/userinfo",
			"introspection_endpoint": "/introspect", "revocation_endpoint": "/revoke", "end_session_endpoint": "/logout",
			"device_authorization_endpoint": "/device/authorize", "registration_endpoint": "https://ORG.okta.com/oauth2/v1/clients",
		}),
		keyFields: map[string]any{"alg": "RS256"},
		grant: func(scopes []string) map[string]any {
			return map[string]any{"ver": 1, "jti": "AT.x-1", "aud": testAudience, "cid": "0oa1", "uid": "00u1", "scp": scopes, "sub": "user@example.com"}
		},
		idToken: map[string]any{"aud": "0oa1"}, tokenID: "AT.x-1",
	}
}

func keycloak() mock {
	const realm = "https://login.example.com/realms/REALM"
	return mock{
		issuer: realm, host: "login.example.com",
		metadata: under(realm+"/protocol/openid-connect", map[string]any{
			"jwks_uri": "/certs", "authorization_endpoint": "/auth", "token_endpoint": "/token", "userinfo_endpoint": "/userinfo",
			"introspection_endpoint": "/token/introspect", "revocation_endpoint": "/revoke", "end_session_endpoint": "/logout",
			"device_authorization_endpoint": "/auth/device", "pushed_authorization_request_endpoint": "/ext/par/request",
			"backchannel_authentication_endpoint": "/ext/ciba/auth", "registration_endpoint": realm + "/clients-registrations/openid-connect",
			"mtls_endpoint_aliases": map[string]any{"token_endpoint": realm + "/protocol/openid-connect/token"},
		}),
		keyFields: map[string]any{"alg": "RS256", "x5c": []string{"MIIC"}, "x5t": "k", "x5t#S256": "k"},
		grant: func(scopes []string) map[string]any {
			audience := []string{"account"}
			if slices.Contains(scopes, "cofferdam") {
				audience = append(audience, testAudience)
			}
			return map[string]any{
				"jti": "onrtac:7c1e", "aud": audience, "typ": "Bearer", "azp": "client", "sub": "0d5e", "scope": strings.Join(scopes, " "),
				"realm_access": map[string]any{"roles": []string{"offline_access", "coder", "reader"}},
			}
		},
		idToken: map[string]any{"aud": "client", "typ": "ID"}, tokenID: "onrtac:7c1e",
	}
}

// recipe reads the TOML block under a heading of docs/team.md.
func recipe(t *testing.T, heading string) OIDC {
	page, err := os.ReadFile("../docs/team.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n### "+heading+"\n")
	_, block, _ := strings.Cut(section, "```toml\n")
	block, _, _ = strings.Cut(block, "```")
	var config struct{ OIDC OIDC }
	must(t, toml.NewDecoder(strings.NewReader(block)).DisallowUnknownFields().Decode(&config))
	return config.OIDC
}

// start serves the mock under its real name. Every connection goes to loopback.
func (m mock) start(t *testing.T, key *rsa.PrivateKey, o OIDC) (*home, *Verifier) {
	signing := map[string]any{"kty": "RSA", "use": "sig", "kid": "k", "e": "AQAB", "n": jwk(t, key, "k").N}
	maps.Copy(signing, m.keyFields)
	documents := map[string]any{
		strings.TrimSuffix(m.issuer, "/") + "/.well-known/openid-configuration": with(m.metadata, "issuer", m.issuer),
		fmt.Sprint(m.metadata["jwks_uri"]):                                      map[string]any{"keys": []any{signing}},
	}
	s := &standIn{home: newHome(t)}
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if document := documents["https://"+r.Host+r.URL.Path]; document != nil {
			json.NewEncoder(w).Encode(document)
		} else {
			http.NotFound(w, r)
		}
	}))
	template := &x509.Certificate{DNSNames: []string{m.host}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	s.server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	s.server.StartTLS()
	t.Cleanup(s.server.Close)
	o.CAFile = filepath.Join(s.dir, "ca.pem")
	must(t, os.WriteFile(o.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	return s.home, s.verifier(o, Options{Dial: s.dial})
}

func TestEachRecipeSignsAClientIn(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, minRSABits)
	must(t, err)
	for heading, m := range map[string]mock{"Microsoft Entra ID": entra(), "Auth0": auth0(), "Okta": okta(), "Keycloak": keycloak()} {
		t.Run(heading, func(t *testing.T) {
			h, v := m.start(t, key, recipe(t, heading))
			issue := func(claims, changes map[string]any) string {
				claims = maps.Clone(claims)
				maps.Copy(claims, map[string]any{"iss": m.issuer, "iat": h.now().Unix(), "exp": h.now().Unix() + 3600})
				maps.Copy(claims, changes)
				return sign(t, jwt.SigningMethodRS256, key, map[string]any{"kid": "k"}, claims)
			}

			// The client knows only what the server tells it.
			told := v.Metadata(t.Context(), testAudience)
			_, noToken := v.Verify(t.Context(), "")
			if !slices.Equal(told.AuthorizationServers, []string{m.issuer}) || !strings.Contains(v.Challenge(noToken, "u"), `scope="`+strings.Join(told.Scopes, " ")+`"`) {
				t.Fatalf("a client is told %+v and %s", told, v.Challenge(noToken, "u"))
			}
			granted := m.grant(told.Scopes)
			caller := verdict(t, v, issue(granted, nil), "")
			if fmt.Sprint(caller.Scopes) != "[fetch_url read_file run_code]" || caller.Subject != granted["sub"] || !strings.HasPrefix(caller.TokenID, m.tokenID) {
				t.Errorf("signed in as %+v", caller)
			}
			verdict(t, v, issue(granted, m.idToken), "audience")

			must(t, h.open().Block(caller.TokenID))
			verdict(t, v, issue(granted, nil), "revoked")
			verdict(t, v, issue(granted, map[string]any{"jti": nil, "uti": nil, "iat": h.now().Unix() - 1}), "")
		})
	}
}

func TestATokenWhoseGroupsWereLeftOutIsRefused(t *testing.T) {
	s := newStandIn(t)
	overage := s.token("_claim_names", map[string]any{"groups": "src1"})
	verdict(t, s.trusting(OIDC{}), overage, "claims")
	verdict(t, s.trusting(OIDC{GroupsClaim: "roles"}), overage, "")
}
