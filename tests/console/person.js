// A person with a browser of their own. Every page that they check must be accessible, fit a phone, and log no error.
import assert from "node:assert/strict";
import axe from "axe-core";
import { chromium } from "playwright-core";

const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
export const [DESK, PHONE] = [{ width: 1280, height: 720 }, { width: 390, height: 720 }];
export const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });

export async function signedIn(link, colorScheme) {
  const context = await browser.newContext({ baseURL: new URL(link).origin, colorScheme, viewport: DESK });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const errors = [];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  const person = {
    page,
    fill: (label, text) => page.getByRole("textbox", { name: label }).first().fill(text),
    tick: (label) => page.getByLabel(label).first().check(),
    press: (name) => page.getByRole("button", { name, exact: true }).first().click(),
    follow: (name) => page.getByRole("link", { name, exact: true }).first().click(),
    secret: () => page.locator("#secret pre").textContent(),
    // Waits for the words, then checks the page that holds them.
    async sees(words) {
      await page.locator("main").getByText(words).filter({ visible: true }).first().waitFor().catch(async () => {
        assert.fail(`no "${words}" at ${page.url()}:\n${await page.locator("main").innerText()}`);
      });
      await page.waitForLoadState();
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      assert.deepEqual(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`), [], page.url());
      assert.deepEqual(errors, [], page.url());
      await page.setViewportSize(PHONE);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.width, page.url());
      await page.setViewportSize(DESK);
    },
    // Presses a button whose form is refused. Chromium logs the refusal's status as an error.
    async isRefused(name, cause) {
      const typed = () => page.evaluate(() => [...document.forms].map((form) => [...new FormData(form)]));
      const before = await typed();
      await person.press(name);
      await page.locator("form").getByRole("alert").filter({ hasText: cause }).waitFor();
      assert.match(errors.shift(), /Failed to load resource/);
      assert.equal(await page.getByRole("alert").count(), 1);
      assert.deepEqual(await typed(), before);
      await person.sees(cause);
    },
    async opens(path, words) {
      await page.goto(path);
      await person.sees(words);
    },
  };
  await person.opens(link, "Sign in as");
  await person.press("Sign in");
  await person.sees("MCP endpoint");
  return person;
}
