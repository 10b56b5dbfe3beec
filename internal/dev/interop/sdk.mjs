// The two generations of the official TypeScript SDK, behind one interface.

const info = { name: 'cofferdam-interop', version: '1' };

async function first() {
  const base = '@modelcontextprotocol/sdk';
  const { Client } = await import(`${base}/client/index.js`);
  const { ElicitRequestSchema, ListRootsRequestSchema } = await import(`${base}/types.js`);
  const schemas = { 'elicitation/create': ElicitRequestSchema, 'roots/list': ListRootsRequestSchema };
  return {
    ...(await import(`${base}/client/stdio.js`)),
    ...(await import(`${base}/client/streamableHttp.js`)),
    client: (capabilities) => new Client(info, { capabilities }),
    handle: (client, method, handler) => client.setRequestHandler(schemas[method], handler),
    call: (client, params, options) => client.callTool(params, undefined, options),
    finishAuth: (transport, callback) => transport.finishAuth(callback.get('code')),
  };
}

async function second(mode) {
  const sdk = await import('@modelcontextprotocol/client');
  return {
    ...sdk,
    ...(await import('@modelcontextprotocol/client/stdio')),
    client: (capabilities) => new sdk.Client(info, { capabilities, versionNegotiation: { mode } }),
    handle: (client, method, handler) => client.setRequestHandler(method, handler),
    call: (client, params, options) => client.callTool(params, options),
    finishAuth: (transport, callback) => transport.finishAuth(callback),
  };
}

export const settings = JSON.parse(process.env.SETTINGS);

export const sdk = await {
  v1: first,
  v2: () => second('legacy'),
  'v2-2026-07-28': () => second({ pin: '2026-07-28' }),
}[settings.sdk]();

export function connect(client) {
  const headers = { Authorization: `Bearer ${settings.token}` };
  return client.connect(
    settings.url
      ? new sdk.StreamableHTTPClientTransport(new URL(settings.url), { requestInit: { headers } })
      : new sdk.StdioClientTransport(settings.stdio),
  );
}

// call returns a result's text and content, along with its cofferdam/call metadata.
export async function call(client, name, args, options = {}) {
  const result = await sdk.call(client, { name, arguments: args }, { timeout: 300_000, ...options });
  return { text: result.content[0].text, content: result.content, ...result._meta['cofferdam/call'] };
}
