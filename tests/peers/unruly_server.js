// A legacy stdio server with bad habits: it forks, ignores SIGTERM, and prints what is no message.
// It appends a line to the file `starts` when it starts, and to `calls` for each call.

import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

process.on("SIGTERM", () => {});
const fork = spawn("/bin/sh", ["-c", "trap '' TERM; exec sleep 120"], { stdio: ["ignore", "inherit", "ignore"] });
appendFileSync("starts", `${process.pid} ${fork.pid}\n`);
console.log("Starting up");
console.error("written to standard error");

const results = {
  initialize: () => ({ protocolVersion: "2024-11-05", capabilities: { tools: {} } }),
  "tools/list": () => ({ tools: ["env", "crash", "flood"].map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": ({ name }) => {
    appendFileSync("calls", `${name}\n`);
    if (name === "crash") process.exit(3);
    if (name === "flood") process.stdout.write("x".repeat(200_000));
    return { content: [{ type: "text", text: JSON.stringify(process.env) }] };
  },
};

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  // As some real servers do, it gives up on a method that it does not know.
  if (!results[method]) process.exit(1);
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method](params) }));
});
