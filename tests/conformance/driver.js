// The client under test: a whole gateway for the auth scenarios, and client.rs, its upstream client, for the rest.

import { spawnSync } from "node:child_process";

if (process.env.MCP_CONFORMANCE_SCENARIO.startsWith("auth/")) await import("./connect.js");
else process.exitCode = spawnSync("conformance-client", process.argv.slice(2), { stdio: "inherit" }).status ?? 1;
