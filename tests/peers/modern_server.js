// A server of 2026-07-28 alone, built with the official SDK. The argument is `stdio` or `streamableHttp`.

import { createServer } from "node:http";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler, fromJsonSchema } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const NOTE = "modern://note";
let handler;

function build() {
  const server = new McpServer({ name: "modern", version: "1" }, { capabilities: { resources: { subscribe: true } } });
  // Over HTTP, the SDK refuses a call whose header is missing or differs from the argument.
  const properties = { message: { type: "string", "x-mcp-header": "Message" } };
  server.registerTool("echo", { inputSchema: fromJsonSchema({ type: "object", properties }) }, ({ message }) => ({
    content: [{ type: "text", text: `Echo: ${message}` }],
  }));
  server.registerResource("note", NOTE, {}, () => ({ contents: [{ uri: NOTE, text: "A note" }] }));
  server.registerTool("touch", {}, async () => {
    await (handler ? handler.notify.resourceUpdated(NOTE) : server.server.sendResourceUpdated({ uri: NOTE }));
    return { content: [] };
  });
  return server;
}

if (process.argv[2] === "stdio") {
  serveStdio(build, { legacy: "reject" });
} else {
  handler = createMcpHandler(build, { legacy: "reject" });
  createServer(toNodeHandler(handler)).listen(0, "127.0.0.1");
}
