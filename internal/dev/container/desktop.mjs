// Starts the server from a client's config with the official SDK, approves what
// it is asked, and makes the calls in its settings.
import assert from 'node:assert/strict';

import { call, connect, sdk, settings } from '../interop/sdk.mjs';

const client = sdk.client({ elicitation: {} });
sdk.handle(client, 'elicitation/create', () => ({ action: 'accept', content: { allow: true } }));
await connect(client);

let last;
for (const { tool, args, outcome, text } of settings.calls) {
  last = await call(client, tool, tool === 'apply_changes' ? { call_id: last.call_id, ...args } : args);
  assert.equal(last.outcome, outcome, last.text);
  assert.ok(last.text.includes(text), last.text);
  if (tool === 'run_code') assert.equal(last.isolation, settings.driver);
}
await client.close();
