// A gateway in a folder of its own, for one run of the suite.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export async function startGateway(flags = []) {
  const folder = await mkdtemp(join(tmpdir(), "toolgate-conformance-"));
  const admin = randomBytes(24).toString("hex");
  const usual = ["--listen", "127.0.0.1:0", "--data-dir", folder, "--search-model=off"];
  const child = spawn("toolgate", ["serve", ...usual, ...flags], {
    env: { ...process.env, TOOLGATE_ADMIN_TOKEN: admin, ALLOW_INSECURE_MCP: "true" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const [greeting] = await Promise.race([once(child.stdout, "data"), exited]);
  const url = String(greeting).match(/http:\/\/\S+/)?.[0];
  if (!url) throw new Error("the gateway did not start");

  return {
    url,
    async api(method, path, body) {
      const headers = { authorization: `Bearer ${admin}`, "content-type": "application/json" };
      const reply = await fetch(`${url}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
      if (!reply.ok) throw new Error(`${method} ${path}: ${await reply.text()}`);
      return reply.json();
    },
    async stop() {
      child.kill();
      await exited;
      await rm(folder, { recursive: true });
    },
  };
}
