// From an empty gateway to a call in Activity, through every page.
// Arguments: the first admin's sign-in link, an upstream's URL, and the token that it takes.
import assert from "node:assert/strict";
import { DESK, PHONE, browser, signedIn } from "./person.js";

const [link, upstream, upstreamToken] = process.argv.slice(2);

async function connectAccount(person, button) {
  await person.follow(button);
  await person.sees("Connect notes");
  await person.page.getByLabel("Token", { exact: true }).fill(upstreamToken);
  await person.press("Connect");
  await person.sees("Connected to notes");
}

async function agentWith(token) {
  const headers = {
    authorization: `Bearer ${token}`,
    accept: "application/json, text/event-stream",
    "content-type": "application/json",
    "x-session-id": "run-1",
  };
  const send = (method, params) =>
    fetch(new URL("/mcp/tools", link), { method: "POST", headers, body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) });
  const clientInfo = { name: "journey", version: "1" };
  const opened = await send("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
  headers["mcp-session-id"] = opened.headers.get("mcp-session-id");
  return async (text) => (await send("tools/call", { name: "notes__add_note", arguments: { text } })).text();
}

const admin = await signedIn(link, "light");
await admin.sees("No services yet");
await admin.opens("/activity", "No calls yet");
await admin.opens("/sessions", "No sessions yet");
await admin.opens("/servers", "No servers yet");

await admin.follow("Add a server");
await admin.sees("Add a well-known service");
await admin.fill("Name", "notes");
await admin.fill("URL", upstream);
await admin.tick("Each member's own account");
await admin.sees("OAuth client id");
await admin.press("Add server");
await admin.sees("No actions are listed yet");
await connectAccount(admin, "Connect your account");
await admin.page.goBack();
assert.equal(await admin.page.getByLabel("Token", { exact: true }).inputValue(), "");
await admin.opens("/servers/notes", "<img src=x onerror=alert(1)>");
await admin.tick("add_note");
await admin.press("Save ticks");
await admin.sees("1 of 2 allowed");
await admin.press("Preview");
await admin.sees("would have denied 0");

await admin.opens("/rules", "No rules yet");
await admin.fill("Name", "ask-first");
await admin.press("Add rule");
await admin.sees("Every server");

// A refused form keeps what was typed, as does one that is returned to from its preview.
await admin.fill("Name", "ask-first");
await admin.tick("A condition on the arguments");
await admin.fill("Condition", "args.text ==");
await admin.isRefused("Add rule", "already exists");
await admin.fill("Name", "has-text");
await admin.isRefused("Add rule", /condition/i);
await admin.fill("Condition", 'args.text != ""');
await admin.press("Preview");
await admin.sees("Preview of the rule has-text");
await admin.page.goBack();
await admin.page.route("/rules", (route) => route.abort(), { times: 1 });
await admin.isRefused("Add rule", "The gateway did not answer");
await admin.press("Add rule");
await admin.sees('args.text != ""');

await admin.opens("/settings/projects", "No projects yet");
await admin.fill("Name", "platform");
await admin.press("Create project");
await admin.sees("Delete");
await admin.opens("/settings", "New member");
await admin.fill("Name", "member-1");
// The form must refuse a second click until its page is gone.
await admin.page.evaluate(() =>
  addEventListener("pagehide", () => (sessionStorage.busy = document.querySelectorAll("[aria-busy]").length)));
await admin.press("Add member");
await admin.sees("In none yet");
assert.equal(await admin.page.evaluate(() => sessionStorage.busy), "1");
await admin.press("Add to project");
await admin.sees("platform ×");
await admin.press("Make a sign-in link");
await admin.sees("It signs one browser in");

const member = await signedIn(await admin.secret(), "dark");
assert.equal(await member.page.getByRole("link", { name: "Settings" }).count(), 0);
await connectAccount(member, "Connect");
await member.follow("Go to the console");
await member.sees("Disconnect");
await member.sees("Connected");
await member.opens("/connect", "No tokens yet");
await member.fill("Name", "laptop");
await member.press("Issue token");
await member.sees("claude mcp add");
await member.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
await member.press("Copy the token");
await member.sees("Copied");
const addNote = await agentWith(await member.page.evaluate(() => navigator.clipboard.readText()));
await member.opens("/", "MCP endpoint");
await member.press("Copy the endpoint");
await member.sees("Copied");
assert.equal(await member.page.evaluate(() => navigator.clipboard.readText()), new URL("/mcp", link).href);

for (const [text, choice, outcome] of [["approved", "Approve", "Done"], ["rejected", "Reject", "Rejected"]]) {
  await member.opens("/playground?query=add+a+note", "What an agent gets");
  await member.follow("notes.add_note");
  await member.page.locator('[name="field.text"]').fill(text);
  await member.press("Review");
  await member.sees(`"${text}"`);
  await member.press(choice);
  await member.sees(outcome);
}
for (const person of [member, admin]) {
  await person.opens("/activity?status=ok", "notes.add_note");
}

// The open page shows each call without being loaded again.
for (const [text, choice, told] of [["wanted", "Approve", /"text":"wanted"/], ["unwanted", "Reject", /approval_rejected/]]) {
  await member.page.goto("/activity");
  assert.match(await addNote(text), /approval_required/);
  await member.sees("1 waiting for approval");
  await member.follow("Review");
  await member.sees(`"${text}"`);
  await member.press(choice);
  await member.sees(/approved|rejected/i);
  assert.match(await addNote(text), told);
}

for (const person of [member, admin]) {
  await person.opens("/activity?status=ok", "Median latency");
  const [row, shown] = [person.page.locator("#calls tbody tr").first(), []];
  for (const screen of [PHONE, DESK]) {
    await person.page.setViewportSize(screen);
    shown.push(await row.innerText());
  }
  await person.follow("notes.add_note");
  await person.sees("The service carried it out");
  const id = await person.page.locator("dt:text-is('Request id') + dd").innerText();
  for (const text of shown) {
    assert.match(text, new RegExp(String.raw`^[\d-]{10} [\d:]{8}\s+notes\.add_note\s+${id}\s+ok\s.*\d m?s$`, "s"));
  }
  await person.sees("member-1");
}
await admin.follow("run-1");
await admin.sees("Tool calls");
await admin.opens("/sessions", "run-1");

await admin.opens("/audit", "member-1");
await admin.follow("member-1");
await admin.sees("notes is open to the organization and allows this tool");
await admin.opens("/audit?at=1", "Nobody had access");
await admin.opens("/audit/history", "server.added");
await admin.follow("notes");
await admin.sees("allow: none → add_note");
await admin.opens("/audit/log", "public key");
const download = admin.page.waitForEvent("download");
await admin.press("Download");
assert.equal(await (await download).failure(), null);
await admin.press("Verify the log");
await admin.sees("The log is intact");

await admin.opens("/settings/models", "No model keys yet");
await admin.fill("Name", "local");
await admin.fill("Base URL", upstream);
await admin.fill("Models", "small 0.15 0.6\nlarge");
await admin.press("Add provider");
await admin.sees("New key for admin");
await admin.page.locator("#key [name=name]").fill("pipeline");
await admin.page.getByLabel("Budget in tokens").fill("5000");
await admin.press("Issue key");
assert.match(await admin.secret(), /^tg_model_/);
await admin.follow("Done");
await admin.sees("0 of 5,000 tokens");

// The upstream is no model provider. Each answer still leads to the same address, which must be loaded again.
await admin.opens("/playground/chat", "New chat");
for (const message of ["first message", "second message"]) {
  await admin.fill("Message", message);
  await admin.press("Send");
  await admin.page.locator(".note", { hasText: message }).waitFor();
  await admin.sees("The chat stopped");
}
await admin.fill("Message", "third message");
await admin.page.context().clearCookies();
await admin.isRefused("Send", "You are signed out");

await member.opens("/connect", "laptop");
await member.press("Revoke laptop");
await member.sees("No tokens yet");
assert.doesNotMatch(await addNote("late"), /approval_required/);
await member.page.goto("/");
await member.press("Disconnect");
await member.sees("Not connected");
await browser.close();
