// One client's whole visit to the server, through the official SDK.
import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';

import { call, connect, sdk, settings } from './sdk.mjs';

const client = sdk.client({ elicitation: {}, roots: { listChanged: true } });
const answers = [{ action: 'decline' }, { action: 'accept', content: { allow: true } }];
sdk.handle(client, 'elicitation/create', () => answers.shift());
sdk.handle(client, 'roots/list', () => ({ roots: [{ uri: pathToFileURL(`${settings.root}/project`).href }] }));

await connect(client);

async function expect(outcome, pattern, ...request) {
  const result = await call(client, ...request);
  assert.equal(result.outcome, outcome, result.text);
  assert.match(result.text, pattern);
}

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name).sort(), ['fetch', 'fetch_url', 'read_file', 'run_code']);

await expect('ok', /^42$/m, 'run_code', { code: 'print(6 * 7)' });
await expect('invalid', /language/, 'run_code', { code: '1', lang: 'python' });

// A long call sends progress, and can be cancelled.
const cancel = new AbortController();
const options = { signal: cancel.signal, onprogress: () => cancel.abort('enough') };
await assert.rejects(call(client, 'run_code', { code: 'import time; time.sleep(25)' }, options), /enough/);
await expect('ok', /^still here$/m, 'run_code', { code: 'echo still here', language: 'bash' });

await expect('ok', /# A page/, 'fetch_url', { url: settings.page });
const prompt = await client.getPrompt({ name: 'fetch', arguments: { url: settings.page } });
assert.match(prompt.messages[0].content.text, /# A page/);

// The client's root narrows the operator's.
await expect('ok', /inside the project/, 'read_file', { path: `${settings.root}/project/notes.txt` });
await expect('denied', /root/, 'read_file', { path: `${settings.root}/other.txt` });

// Once a file is read, code that could reach the open web takes a person's approval.
await expect('denied', /declin|approv/, 'run_code', { code: 'print(6 * 7)' });
await expect('ok', /^42$/m, 'run_code', { code: 'print(6 * 7)' });
assert.deepEqual(answers, []);

await client.close();
