// An agent works in steps, through the official SDK: on a large table, then on a repository.
import assert from 'node:assert/strict';

import { call, connect, sdk, settings } from './sdk.mjs';

const client = sdk.client({});
await connect(client);

// session returns a function that makes the next call of that session.
function session(name) {
  let calls = 0;
  return async (outcome, pattern, args) => {
    const result = await call(client, 'run_code', { session: name, timeout_seconds: 280, ...args });
    assert.equal(result.outcome, outcome, result.text);
    assert.match(result.text, pattern);
    assert.deepEqual(result.session, { name, call: ++calls });
    return result;
  };
}

async function read(uri) {
  const { contents } = await client.readResource({ uri });
  return contents[0].text ?? Buffer.from(contents[0].blob, 'base64');
}

const { rows, gaps } = settings;
const table = session('table');
await table('ok', new RegExp(`^${rows}$`, 'm'), {
  files: [`${settings.root}/sales.csv`],
  // With the file gone, only the variable can carry the data on.
  code: "import os, pandas as pd\nsales = pd.read_csv('sales.csv')\nos.remove('sales.csv')\nlen(sales)",
});
await table('ok', new RegExp(`^${rows - gaps}$`, 'm'), { code: 'sales = sales.dropna()\nlen(sales)' });
await table('ok', /^3\.00 7\.00$/m, {
  code: "import numpy as np\nslope, offset = np.polyfit(sales.units, sales.revenue, 1)\nprint(f'{slope:.2f} {offset:.2f}')",
});
const plotted = await table('ok', /picture/, {
  code: 'import matplotlib.pyplot as plt\nsome = sales.head(500)\nplt.plot(some.units, slope * some.units + offset)\nplt.show()',
});
assert.deepEqual(plotted.content.map((item) => item.type), ['text', 'image']);
const exported = await table('ok', /fit\.csv/, {
  code: "pd.DataFrame({'rows': [len(sales)], 'slope': [round(slope)]}).to_csv('out/fit.csv', index=False)",
  end_session: true,
});
// The plot is not sent again.
assert.deepEqual(exported.content.map((item) => item.type), ['text', 'resource_link']);
const [, link] = exported.content;
const fit = `rows,slope\n${rows - gaps},3\n`;
assert.equal(await read(link.uri), fit);
assert.deepEqual(await read(`${link.uri}?offset=0`), Buffer.from(fit));
assert.deepEqual((await client.listResources()).resources.map((resource) => resource.uri), [link.uri]);

const project = session('project');
const bash = (outcome, pattern, code, more) => project(outcome, pattern, { language: 'bash', code, ...more });
await bash('ok', /Greet people\n+clean/, 'cd greeter && git log --format=%s && git diff --quiet && echo clean', {
  files: [`${settings.root}/greeter`],
});
await bash('failed', /No module named 'standin'/, './check');
await bash('ok', /Successfully installed standin/, 'pip install standin');
await bash('failed', /1 failed, 1 passed/, './check');
await bash('ok', /1 file changed/, "sed -i 's/lower()/upper()/' greeter.py && git diff --stat");
await bash('ok', /2 passed/, './check', { end_session: true });

await client.close();
