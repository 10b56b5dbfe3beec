// An agent fixes a failing test in a box, and a person lets the fix into the
// repository, through the official SDK. It prints the ID of the call that did so.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';

import { call, sdk, settings } from './sdk.mjs';

const client = sdk.client({ elicitation: {} });
const answers = [{ action: 'accept', content: { allow: false } }, { action: 'accept', content: { allow: true } }];
sdk.handle(client, 'elicitation/create', ({ params }) => {
  assert.match(params.message, /^- {4}return a - b\n\+ {4}return a \+ b$/m);
  assert.deepEqual(params.requestedSchema.required, ['allow']);
  return answers.shift();
});
await client.connect(
  new sdk.StreamableHTTPClientTransport(new URL(settings.url), {
    requestInit: { headers: { Authorization: `Bearer ${settings.token}` } },
  }),
);

const run = (code) => call(client, 'run_code', { language: 'bash', code, files: [settings.root] });
const onHost = () => readFileSync(`${settings.root}/calc.py`, 'utf8');
const broken = onHost();

const failing = await run('python3 test_calc.py');
assert.equal(failing.outcome, 'failed', failing.text);
assert.match(failing.text, /AssertionError/);

// The test leaves a log and a __pycache__, which git ignores.
const fixed = await run("sed -i 's/a - b/a + b/' calc.py && python3 test_calc.py >run.log");
assert.equal(fixed.outcome, 'ok', fixed.text);
assert.equal(fixed.changes, 1, fixed.text);
assert.ok(fixed.text.includes(fixed.call_id), fixed.text);

const declined = await call(client, 'apply_changes', { call_id: fixed.call_id });
assert.equal(declined.outcome, 'denied', declined.text);
assert.equal(onHost(), broken);

const applied = await call(client, 'apply_changes', { call_id: fixed.call_id });
assert.equal(applied.outcome, 'ok', applied.text);
assert.deepEqual(answers, []);
await client.close();
console.log(applied.call_id);
