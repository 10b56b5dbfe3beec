// Runs each line of standard input under sandbox-runtime, used as a library that
// is set up once, and answers with the command's output as a line of JSON.
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

await SandboxManager.initialize(JSON.parse(readFileSync(process.argv[2], "utf8")));
for await (const command of createInterface({ input: process.stdin })) {
  const wrapped = await SandboxManager.wrapWithSandbox(command);
  console.log(JSON.stringify(execSync(wrapped, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] })));
}
await SandboxManager.reset();
