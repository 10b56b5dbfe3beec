// The whole authorization flow, from a bare URL, as the official SDK does it:
// 401, resource metadata, discovery, registration, PKCE, and later a refresh.
import assert from 'node:assert/strict';

import { call, sdk, settings } from './sdk.mjs';

const redirectUrl = 'http://127.0.0.1/callback';

// browse plays the person, and returns the parameters of the final redirect,
// which it does not follow.
async function browse(url, login) {
  const cookies = new Map();
  let body;
  for (let step = 0; step < 20; step++) {
    const response = await fetch(url, {
      method: body ? 'POST' : 'GET',
      body,
      redirect: 'manual',
      headers: { cookie: [...cookies.values()].join('; ') },
    });
    for (const cookie of response.headers.getSetCookie()) {
      cookies.set(cookie.split('=')[0], cookie.split(';')[0]);
    }
    const page = await response.text();
    if (response.headers.has('location')) {
      [url, body] = [new URL(response.headers.get('location'), url), undefined];
      if (url.href.startsWith(redirectUrl)) return url.searchParams;
    } else {
      const prompt = page.match(/name="prompt" value="(\w+)"/);
      assert.ok(prompt, page);
      body = new URLSearchParams({ prompt: prompt[1], login, password: 'any' });
    }
  }
  assert.fail('the sign-in did not end');
}

// Credentials is what an application keeps for the SDK.
class Credentials {
  saved = {};
  redirectUrl = redirectUrl;
  clientMetadata = {
    redirect_uris: [redirectUrl],
    grant_types: ['authorization_code', 'refresh_token'],
    response_types: ['code'],
    token_endpoint_auth_method: 'none',
  };

  clientInformation = () => this.saved.client;
  saveClientInformation = (client) => void (this.saved.client = client);
  tokens = () => this.saved.tokens;
  saveTokens = (tokens) => void (this.saved.tokens = tokens);
  codeVerifier = () => this.saved.verifier;
  saveCodeVerifier = (verifier) => void (this.saved.verifier = verifier);
  discoveryState = () => this.saved.discovery;
  saveDiscoveryState = (state) => void (this.saved.discovery = state);
  redirectToAuthorization = (url) => void (this.saved.signIn = url);
}

async function signIn(login) {
  const authProvider = new Credentials();
  const transport = () => new sdk.StreamableHTTPClientTransport(new URL(settings.url), { authProvider });
  const refused = transport();
  await assert.rejects(sdk.client({}).connect(refused));
  const { signIn: url } = authProvider.saved;
  assert.equal(url.searchParams.get('resource'), settings.url);
  assert.match(url.searchParams.get('scope'), /files\.read/);

  await sdk.finishAuth(refused, await browse(url, login));
  const client = sdk.client({});
  await client.connect(transport());
  const { tools } = await client.listTools();
  return { client, saved: authProvider.saved, tools: tools.map((tool) => tool.name).sort() };
}

const alice = await signIn('alice');
assert.deepEqual(alice.tools, ['read_file', 'run_code']);
assert.match((await call(alice.client, 'run_code', { code: 'print(6 * 7)' })).text, /^42$/m);

// A token that stops working is refreshed, and the session goes on.
alice.saved.tokens.access_token = 'spoilt';
assert.match((await call(alice.client, 'read_file', { path: 'other.txt' })).text, /outside it/);
assert.notEqual(alice.saved.tokens.access_token, 'spoilt');

const bob = await signIn('bob');
assert.deepEqual(bob.tools, ['read_file']);
await assert.rejects(call(bob.client, 'run_code', { code: 'print(1)' }));

await Promise.all([alice.client.close(), bob.client.close()]);
