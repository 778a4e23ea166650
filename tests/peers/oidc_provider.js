// oidc-provider, and a small MCP server that takes only its tokens. It prints its address.
// The member signs in and consents at once, and /seen counts the provider's events.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

console.info = console.warn = () => {};
const { default: Provider, errors } = await import("oidc-provider");

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const resource = `${issuer}/mcp`;

const provider = new Provider(issuer, {
  pkce: { required: () => true },
  rotateRefreshToken: true,
  scopes: ["openid", "offline_access", "tools"],
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, asked) {
        if (asked !== resource) throw new errors.InvalidTarget();
        return { scope: "tools", audience: resource, accessTokenTTL: 6, accessTokenFormat: "opaque" };
      },
    },
  },
});

const seen = {};
for (const event of ["registration_create.success", "refresh_token.consumed", "grant.revoked"]) {
  provider.on(event, () => (seen[event] = (seen[event] ?? 0) + 1));
}

async function consent(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "member", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(resource, "tools");
  const result = { login: { accountId: "member" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

async function mcp(request, response) {
  const token = await provider.AccessToken.find(request.headers.authorization?.replace("Bearer ", ""));
  if (token?.aud !== resource) return response.writeHead(401, { "www-authenticate": 'Bearer scope="tools"' }).end();
  if (request.method !== "POST") return response.writeHead(405).end();
  const { id, method } = await json(request);
  const result = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "own", version: "1" } },
    "tools/list": { tools: [{ name: "whoami", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: JSON.stringify({ user: token.accountId }) }] },
  }[method];
  return result ? reply(response, { jsonrpc: "2.0", id, result }) : response.writeHead(id === undefined ? 202 : 400).end();
}

function reply(response, body) {
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
}

const routes = {
  "/mcp": mcp,
  "/interaction/": consent,
  "/seen": (_, response) => reply(response, seen),
  "/.well-known/oauth-protected-resource": (_, response) => reply(response, { resource, authorization_servers: [issuer] }),
};
const otherwise = provider.callback();
server.on("request", (request, response) => {
  const route = Object.keys(routes).find((path) => request.url.startsWith(path));
  (routes[route] ?? otherwise)(request, response);
});
console.log(issuer);
