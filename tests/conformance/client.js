// Runs the suite's client scenarios against driver.js.

import { spawnSync } from "node:child_process";

const [revision, expected] = process.argv.slice(2);
const options = ["--command", "node driver.js", "--requirements", revision, "--expected-failures", expected];
process.exitCode = spawnSync("conformance", ["client", "--timeout", "120000", ...options], { stdio: "inherit" }).status ?? 1;
