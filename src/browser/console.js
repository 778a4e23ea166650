// @ts-check
// What a page cannot do without script: copy buttons, and parts that keep themselves fresh.

/** @param {HTMLButtonElement} button */
function offerCopy(button) {
  const text = /** @type {Element} */ (button.previousElementSibling);
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(text);
    await navigator.clipboard.writeText(text.textContent ?? "");
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// Browsers keep the clipboard from plain http, except on loopback.
if (isSecureContext) {
  for (const button of document.querySelectorAll("button[data-copy]")) {
    offerCopy(/** @type {HTMLButtonElement} */ (button));
  }
}
