// @ts-check
// What a page cannot do without script: copy buttons, forms that outlast a refusal, and parts that keep themselves fresh.

/** @param {HTMLButtonElement} button */
function offerCopy(button) {
  const text = /** @type {Element} */ (button.previousElementSibling);
  const verb = /** @type {Text} */ (button.firstChild);
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(text);
    await navigator.clipboard.writeText(text.textContent ?? "");
    verb.data = "Copied";
    setTimeout(() => (verb.data = "Copy"), 1500);
  });
}

function offerCopies() {
  // Browsers keep the clipboard from plain http, except on loopback.
  if (!isSecureContext) return;
  for (const button of document.querySelectorAll("button[data-copy]")) {
    offerCopy(/** @type {HTMLButtonElement} */ (button));
  }
}

offerCopies();

/** @param {Response} reply */
async function pageOf(reply) {
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/** @param {Document} page An answer that has no address of its own, such as a preview. Back returns to the form. */
function turnTo(page) {
  const { body, title } = document;
  for (const secret of body.querySelectorAll("input[type=password]")) Object.assign(secret, { value: "" });
  const key = Math.random();
  history.replaceState(key, "");
  history.pushState(null, "");
  addEventListener("popstate", ({ state }) => state === key && Object.assign(document, { body, title }));
  Object.assign(document, { body: page.body, title: page.title });
  scrollTo(0, 0);
  offerCopies();
}

/** @param {URL} url */
function load(url) {
  if (url.pathname !== location.pathname || !url.hash) return location.assign(url);
  // Going to a fragment of the present address would only scroll, and reloading would not go to it.
  history.replaceState(null, "", "?sent");
  location.replace(url);
}

/**
 * Shows the form's answer, or gives the address that it leads to, or the reason why it was refused.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @returns {Promise<URL | string | void>}
 */
async function send(form, button) {
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  const reply = await fetch(form.action, { method: "POST", headers: { "toolgate-script": "1" }, body });
  const onward = reply.headers.get("location");
  if (onward) return new URL(onward, reply.url);
  if (reply.headers.get("content-type") === "application/problem+json") return (await reply.json()).detail;
  const page = await pageOf(reply);
  if (reply.ok) return turnTo(page);
  return page.querySelector("[role=alert]")?.textContent ?? `The answer was HTTP ${reply.status}.`;
}

// A form with nothing to type or tick is left to the browser. Those that lead to another site are among them.
addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (!form.matches("[method=post]:has(textarea, input:not([type=hidden]))")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  form.querySelector("[role=alert]")?.remove();
  const silence = "The gateway did not answer. See whether this took effect before you send it again.";
  const outcome = await send(form, event.submitter).catch(() => silence);
  if (outcome instanceof URL) {
    // It stays busy while the next page loads, so that it is not sent twice.
    addEventListener("pageshow", () => (form.ariaBusy = null), { once: true });
    return load(outcome);
  }
  form.ariaBusy = null;
  if (!outcome) return;
  const note = Object.assign(document.createElement("p"), { className: "note bad", role: "alert", textContent: outcome });
  form.appendChild(note).scrollIntoView({ block: "nearest" });
});

const REFRESH_MS = 3000;

/**
 * Loads the page again, and swaps in its live parts, except one that the reader is using.
 * @param {HTMLInputElement} live
 */
async function refresh(live) {
  const reply = await fetch(location.href);
  // The session has ended, or the rights to this page.
  if (reply.status === 401 || reply.status === 403) live.checked = false;
  const page = await pageOf(reply);
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const selection = getSelection();
    const selected = selection?.isCollapsed === false && selection.containsNode(part, true);
    const inUse = selected || part.contains(document.activeElement);
    if (fresh && !inUse && !fresh.isEqualNode(part)) part.replaceWith(fresh);
  }
}

/** @param {HTMLInputElement} live */
async function keepFresh(live) {
  /** @type {HTMLElement} */ (live.parentElement).hidden = false;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    // A gateway that is restarting answers at a later turn.
    if (live.checked && !document.hidden) await refresh(live).catch(() => {});
  }
}

const live = document.getElementById("live");
if (live instanceof HTMLInputElement) keepFresh(live);
