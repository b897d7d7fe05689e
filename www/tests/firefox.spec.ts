// The main flows in a stock Firefox. Playwright drives only its own build, so this speaks WebDriver BiDi.

import { expect, test } from "@playwright/test";
import { type Browser, launch, type Page } from "puppeteer-core";
import { here } from "./programs";

let browser: Browser;
let page: Page;
let faults: unknown[];

const textOf = (selector: string, within = page) =>
  within.evaluate(
    (selector) => Array.from(document.querySelectorAll(selector), (it) => it.textContent).join(),
    selector,
  );
const expectText = (selector: string, text: string, within = page) =>
  expect.poll(() => textOf(selector, within)).toContain(text);
const press = (label: string) => page.locator(`button::-p-text(${label})`).click();

async function type(selector: string, text: string) {
  await page.locator(selector).fill(text);
  await page.keyboard.press("Enter");
}

test.beforeAll(async () => {
  browser = await launch({
    browser: "firefox",
    executablePath: process.env.FIREFOX ?? "firefox-esr",
    timeout: 120_000,
  });
});

test.afterAll(() => browser.close());

test.beforeEach(async ({ baseURL }) => {
  page = await (await browser.createBrowserContext()).newPage();
  faults = [];
  page.on("pageerror", (error) => faults.push(error));
  await page.setViewport({ width: 1440, height: 900 });
  await page.goto(`${baseURL}`);
});

test.afterEach(() => expect(faults).toEqual([]));

test("Firefox opens a file, keeps a name, and shares it", async () => {
  await (await page.waitForSelector("input[type=file]"))?.uploadFile(here("../examples/loop.bin"));
  await expectText(".summary", "Check passed");
  await page.locator('.recovered tspan[data-key="%a1"]').click();
  await page.keyboard.press("n");
  await type("dialog input", "shift");
  await expectText(".recovered", "%shift");
  await expect
    .poll(() => page.evaluate(() => document.querySelector(".editor")?.shadowRoot?.textContent))
    .toContain("shift");

  const receiver = await (await browser.createBrowserContext()).newPage();
  await expect(async () => {
    await receiver.goto(await page.evaluate(() => location.href));
    await expect.poll(() => textOf(".recovered", receiver), { timeout: 15_000 }).toContain("%shift");
  }).toPass();

  await page.bringToFront();
  await page.locator(".brand").click();
  await expectText(".recent", "1 note");
  await page.reload();
  await page.locator(".recent button").click();
  await expectText(".recovered", "%shift");
});

test("Firefox runs the crackme", async () => {
  await press("A crackme");
  await expectText(".summary", "Complete");
  await press("Console");
  await page.locator(".console .primary").click();
  await type("input[aria-label=Input]", "unvirted");
  await expectText("[role=log]", "Correct!");
});

test("Firefox lifts and runs pasted bytes", async () => {
  await press("Paste bytes");
  await page.locator("dialog textarea").fill("8d 47 07 c3");
  await expectText("dialog", "4 bytes");
  await page.locator("dialog button[type=submit]").click();
  await expectText(".recovered", "add %a0, 7");
  await page.locator("#Tools-run").click();
  await type("form.tool input", "35");
  await expectText("form.tool table", "42");
});
