// Makes tool calls with an official TypeScript SDK client, and prints what it saw as JSON.
// The argument is `v1` or `v2`. MCP_URL, MCP_TOKEN and MCP_CALLS (`[{name, arguments}]`) say what to do.

const info = { name: "typescript-client", version: "0" };
const capabilities = { elicitation: {} };
const answer = () => ({ action: "accept", content: { name: "caller" } });

const sdks = {
  async v1() {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const http = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
    const client = new Client(info, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, answer);
    const call = (params, options) => client.callTool(params, undefined, options);
    return { client, call, Transport: http.StreamableHTTPClientTransport };
  },
  async v2() {
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    const client = new Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
    client.setRequestHandler("elicitation/create", answer);
    return { client, call: client.callTool.bind(client), Transport: StreamableHTTPClientTransport };
  },
};

const { client, call, Transport } = await sdks[process.argv[2]]();
const headers = { Authorization: `Bearer ${process.env.MCP_TOKEN}` };
const transport = new Transport(new URL(process.env.MCP_URL), { requestInit: { headers } });
await client.connect(transport);

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const calls = [];
let context;
for (const params of JSON.parse(process.env.MCP_CALLS)) {
  const progress = [];
  if (context) params.arguments.context = context;
  const result = await call(params, { onprogress: (step) => progress.push([step.progress, step.total]) });
  calls.push({ result, progress });
  // As a model would, it passes back the handle that a search returns.
  if (params.name === "search_tools") context ??= JSON.parse(result.content[0].text).context;
}
await transport.terminateSession();
await client.close();
console.log(JSON.stringify({ tools, calls, context }));
