// Server mode: the suite is the client of /mcp/servers/fixture, behind which stands a server of the same era.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";

import { fixture } from "./fixture/transport.js";
import { startGateway } from "./gateway.js";

async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

// The suite cannot send a token. Everything else passes as it is, Host and Origin included.
const withToken = (target, token) => (incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
  const forwarded = request(target + incoming.url, { method: incoming.method, headers }, (reply) => {
    outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
    reply.pipe(outgoing);
  });
  forwarded.on("error", () => outgoing.destroy());
  outgoing.on("close", () => forwarded.destroy());
  incoming.pipe(forwarded);
};

const [revision, expected] = process.argv.slice(2);
const gateway = await startGateway();
let status;
try {
  const offered = { projects: "all", allow: "all", resources: true, prompts: true };
  const upstream = await listen(fixture(revision));
  const server = await gateway.api("POST", "/servers", { name: "fixture", url: upstream, ...offered });
  if (server.status !== "ready") throw new Error(`the fixture was not listed: ${server.error}`);
  const { token } = await gateway.api("POST", "/tokens", { kind: "mcp", name: "conformance" });
  const url = `${await listen(withToken(gateway.url, token))}/mcp/servers/fixture`;
  const options = ["--url", url, "--requirements", revision, "--expected-failures", expected];
  [status] = await once(spawn("conformance", ["server", ...options], { stdio: "inherit" }), "exit");
} finally {
  await gateway.stop();
}
process.exit(status ?? 1);
