// @ts-check
// What a page cannot do without script: copy buttons, and parts that keep themselves fresh.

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

// Browsers keep the clipboard from plain http, except on loopback.
if (isSecureContext) {
  for (const button of document.querySelectorAll("button[data-copy]")) {
    offerCopy(/** @type {HTMLButtonElement} */ (button));
  }
}

const REFRESH_MS = 3000;

/**
 * Loads the page again, and swaps in its live parts, except one that the reader is using.
 * @param {HTMLInputElement} live
 */
async function refresh(live) {
  const reply = await fetch(location.href);
  // The session has ended, or the rights to this page.
  if (reply.status === 401 || reply.status === 403) live.checked = false;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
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
