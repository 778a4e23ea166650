// Runs the suite's client scenarios against client.rs, a driver around the gateway's upstream client.

import { spawnSync } from "node:child_process";

const [revision, expected] = process.argv.slice(2);
const options = ["--command", "conformance-client", "--requirements", revision, "--expected-failures", expected];
process.exitCode = spawnSync("conformance", ["client", ...options], { stdio: "inherit" }).status ?? 1;
