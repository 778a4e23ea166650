// Connects an official TypeScript SDK client (`v1` or `v2`) that knows only MCP_URL, makes MCP_CALLS and prints the last result.
// MCP_COOKIE is the session of the member, who agrees on the consent page.

const [{ Client }, { StreamableHTTPClientTransport: Transport, UnauthorizedError }] = await {
  v1: async () => [
    await import("@modelcontextprotocol/sdk/client/index.js"),
    {
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      ...(await import("@modelcontextprotocol/sdk/client/auth.js")),
    },
  ],
  v2: async () => Array(2).fill(await import("@modelcontextprotocol/client")),
}[process.argv[2]]();

const kept = {};
const redirectUrl = "http://127.0.0.1:1/callback";
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: `sdk-${process.argv[2]}`, redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (url) => void (kept.page = url),
};

async function agree(url) {
  const headers = { cookie: process.env.MCP_COOKIE };
  const page = await (await fetch(url, { headers })).text();
  const hidden = [...page.matchAll(/type="hidden" name="(\w+)" value="(.*?)"/g)].map((found) => found.slice(1));
  const body = new URLSearchParams([...hidden, ["answer", "allow"]]);
  const answer = await fetch(url, { method: "POST", headers, body, redirect: "manual" });
  return new URL(answer.headers.get("location")).searchParams;
}

const open = () => new Transport(new URL(process.env.MCP_URL), { authProvider });
const newClient = () => new Client({ name: "oauth-client", version: "0" });
const first = open();
await newClient()
  .connect(first)
  .catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
const answer = await agree(kept.page);
await first.finishAuth(answer.get("code"), answer.get("iss"));

const client = newClient();
await client.connect(open());
let result;
for (const params of JSON.parse(process.env.MCP_CALLS)) {
  // The gateway refuses it, and so the SDK must refresh in the middle of its session.
  kept.tokens.access_token = "tg_access_spoiled";
  result = await client.callTool(params);
}
await client.close();
console.log(JSON.stringify(result));
