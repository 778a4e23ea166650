// oidc-provider as an organization's single sign-on. It prints its address.
// POST /next takes the `person` who signs in next, and claims by which to `spoil` their ID token.

import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

console.info = console.warn = () => {};
const { default: Provider } = await import("oidc-provider");

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const alg = process.argv[2];
const newKey = () => generateKeyPairSync(alg === "RS256" ? "rsa" : "ec", { modulusLength: 2048, namedCurve: "P-256" }).privateKey;
const key = newKey();
let next;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "toolgate",
      client_secret: "client-secret",
      // A native client's port is free, and the gateway's is not known yet.
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/sso/callback"],
      id_token_signed_response_alg: alg,
    },
  ],
  jwks: { keys: [key.export({ format: "jwk" })] },
  pkce: { required: () => true },
  claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["name", "groups"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, accountId) => ({ accountId, claims: () => next.person }),
});

provider.use(async (context, proceed) => {
  await proceed();
  if (!next?.spoil || !context.body?.id_token) return;
  const [header, claims] = context.body.id_token.split(".");
  const spoiled = { ...JSON.parse(Buffer.from(claims, "base64url")), ...next.spoil };
  const signed = `${header}.${Buffer.from(JSON.stringify(spoiled)).toString("base64url")}`;
  const signer = { key: next.spoil.forged ? newKey() : key, dsaEncoding: "ieee-p1363" };
  context.body.id_token = `${signed}.${sign("sha256", Buffer.from(signed), signer).toString("base64url")}`;
});

const otherwise = provider.callback();
server.on("request", async (request, response) => {
  if (request.url === "/next") {
    next = await json(request);
    return response.end("{}");
  }
  if (!request.url.startsWith("/interaction/")) return otherwise(request, response);
  const { params } = await provider.interactionDetails(request, response);
  const accountId = next.person.sub;
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
});
console.log(issuer);
