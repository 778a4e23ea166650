// A server of 2026-07-28 alone, built with the official SDK. The argument is `stdio` or `streamableHttp`.

import { createServer } from "node:http";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler, fromJsonSchema } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

function build() {
  const server = new McpServer({ name: "modern", version: "1" });
  // Over HTTP, the SDK refuses a call whose header is missing or differs from the argument.
  const properties = { message: { type: "string", "x-mcp-header": "Message" } };
  server.registerTool("echo", { inputSchema: fromJsonSchema({ type: "object", properties }) }, ({ message }) => ({
    content: [{ type: "text", text: `Echo: ${message}` }],
  }));
  return server;
}

if (process.argv[2] === "stdio") {
  serveStdio(build, { legacy: "reject" });
} else {
  createServer(toNodeHandler(createMcpHandler(build, { legacy: "reject" }))).listen(0, "127.0.0.1");
}
