// Preloaded into every Node peer. The SDK expects this global, which Node 18, as in Debian 12, lacks.

import { webcrypto } from "node:crypto";

globalThis.crypto ??= webcrypto;
