// The client in the suite's auth scenarios: a whole gateway, and a member who connects an account in a browser.

import { setPriority } from "node:os";

import { startGateway } from "./gateway.js";

// The suite runs all scenarios at once, and thirty gateways starting must not starve its mocks.
setPriority(19);

// The suite expects this client id in a client metadata document. Nothing dials it.
const publicUrl = "https://conformance-test.local";
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const gateway = await startGateway(["--public-url", publicUrl]);
let cookie = "";

async function visit(url, form) {
  const body = form && new URLSearchParams(form);
  const options = { method: form ? "POST" : "GET", body, headers: { cookie }, redirect: "manual" };
  const reply = await fetch(url.replace(new RegExp(`^${publicUrl}`), gateway.url), options);
  cookie = reply.headers.get("set-cookie")?.split(";")[0] ?? cookie;
  const page = await reply.text();
  if (reply.status >= 400) throw new Error(page);
  return (attribute) => page.match(`${attribute}="([^"]*)"`)[1].replaceAll("&#38;", "&");
}

async function connect() {
  const { link } = await gateway.api("GET", "/servers/mock/account");
  const csrf = (await visit(link))('name="csrf" value');
  const provider = (await visit(link, { csrf }))('id="provider" href');
  await visit((await fetch(provider, { redirect: "manual" })).headers.get("location"));
}

/** Whether an agent can call the server's first tool. */
async function works() {
  const { token } = await gateway.api("POST", "/tokens", { kind: "mcp", name: "agent" });
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const ask = async (method, params) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const reply = await fetch(`${gateway.url}/mcp`, { method: "POST", headers, body });
    headers["mcp-session-id"] ??= reply.headers.get("mcp-session-id");
    return (await reply.json()).result;
  };
  const name = `mock.${(await gateway.api("GET", "/servers/mock")).tools[0]?.name}`;
  await ask("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "agent", version: "1" } });
  await ask("tools/call", { name: "search_tools", arguments: { name } });
  return !(await ask("tools/call", { name: "execute_tool", arguments: { name } })).isError;
}

try {
  const auth = { type: "personal", client_id: context.client_id, client_secret: context.client_secret };
  await gateway.api("POST", "/servers", { name: "mock", url: process.argv.at(-1), auth, projects: "all", allow: "all" });
  await visit((await gateway.api("POST", "/login", {})).link, {});
  await connect();
  // The gateway sends nothing again by itself. The member reconnects, once, and the agent makes a new call.
  if (!(await works())) {
    await connect();
    if (!(await works())) throw new Error("the call was refused");
  }
} finally {
  await gateway.stop();
}
