// Drives the page as a user does. Every test also fails on a request to another origin, and on any error.

import { readFileSync } from "node:fs";
import { inflateSync } from "node:zlib";
import { AxeBuilder } from "@axe-core/playwright";
import { type BrowserContext, test as base, expect, type Page } from "@playwright/test";
import type { asFile } from "./programs";

type Picked = ReturnType<typeof asFile>;

export class Workbench {
  readonly blocks;
  readonly summary;
  readonly alert;
  readonly dialog;
  readonly code;
  readonly selection;

  constructor(readonly page: Page) {
    this.blocks = page.locator("[data-block]");
    this.summary = page.getByRole("region", { name: "Summary" });
    this.alert = page.getByRole("alert");
    this.dialog = page.getByRole("dialog");
    this.code = page.locator(".cm-content");
    this.selection = page.getByRole("status", { name: "Selection" });
  }

  button = (name: string | RegExp) => this.page.getByRole("button", { name, exact: true });
  tab = (name: string) => this.page.getByRole("tab", { name, exact: true });
  graph = (name: "Recovered" | "Native") => this.page.getByRole("region", { name: `${name} graph` });
  pick = (file: Picked | Picked[]) => this.page.locator("input[type=file]").setInputFiles(file);

  /** Waits until the function is drawn and the address bar holds its link. */
  async shows(name: string) {
    await expect(this.summary.getByRole("heading")).toHaveText(name);
    await expect(this.graph("Recovered").locator(".canvas-host:not(.stale) [data-block]").first()).toBeVisible();
    await expect(this.page).toHaveURL(/#2\./);
  }

  async openExample(title: string, name: string) {
    await this.button(new RegExp(`^${title}`)).click();
    await this.shows(name);
  }

  async liftAt(text: string) {
    await expect(this.page.locator(".busy", { hasText: "Opening" })).toHaveCount(0);
    const field = this.page.getByLabel("Function name or address");
    await field.fill(text);
    await field.press("Enter");
    await field.blur();
  }

  /** Presses a key that asks for a line of text, and answers. */
  async answer(key: string, text: string) {
    await this.page.keyboard.press(key);
    await this.dialog.getByRole("textbox").fill(text);
    await this.page.keyboard.press("Enter");
  }

  selectValue = (key: string) => this.graph("Recovered").locator(`tspan[data-key="${key}"]`).first().click();

  /** The lines of the recovered graph that have some text. */
  line = (text: RegExp) => this.graph("Recovered").locator("g[data-key]", { hasText: text });
  keyOf = async (text: RegExp) => (await this.line(text).first().getAttribute("data-key")) ?? "";

  /** Names or comments on what has a key, and waits until the graph shows it and the address holds it. */
  async #note(press: string, key: string, text: string) {
    await this.graph("Recovered").locator(`tspan[data-key="${key}"]`).first().dispatchEvent("click");
    await this.graph("Recovered").getByRole("application").focus();
    await this.answer(press, text);
    await expect(this.dialog).toBeHidden();
    await expect(this.graph("Recovered")).toContainText(text.slice(0, 30));
    const linked = () => inflateSync(Buffer.from(this.page.url().split("#2.")[1] ?? "", "base64url")).toString();
    await expect.poll(linked).toContain(JSON.stringify(text));
  }

  name = (key: string, name: string) => this.#note("n", key, name);
  comment = (key: string, comment: string) => this.#note(";", key, comment);

  /** The text of every note in the Notes tab, sorted. */
  async listedNotes() {
    await this.tab("Notes").click();
    const labels = await this.button(/^Remove /).evaluateAll((all) => all.map((it) => it.ariaLabel ?? ""));
    return labels.map((label) => label.replace("Remove ", "")).sort();
  }

  /** Fills fields of the options, and waits for the new result to be drawn. */
  async liftWith(fields: Record<string, string>) {
    const drawn = this.graph("Recovered").locator(".canvas-host:not(.stale) [data-block]").first();
    const before = await drawn.elementHandle();
    for (const [label, text] of Object.entries(fields)) await this.page.getByLabel(label, { exact: true }).fill(text);
    await this.button("Lift").click();
    await before?.waitForElementState("hidden");
    await expect(drawn).toBeVisible();
  }

  /** Has a worker hang at its next call of a method, as if that took for ever. */
  async freeze(method: string, workerName = "analysis") {
    const hang = ([method, workerName]: string[]) => {
      const answer = self.onmessage;
      if (self.name !== workerName || !answer) return false;
      self.onmessage = (event) => {
        if (event.data.method === method) self.onmessage = null;
        else answer.call(self, event);
      };
      return true;
    };
    const workers = () =>
      this.page.workers().map((worker) => worker.evaluate(hang, [method, workerName]).catch(() => false));
    await expect.poll(() => Promise.all(workers())).toContain(true);
  }

  async newTab(address: string) {
    const page = await this.page.context().newPage();
    await page.goto(address);
    return new Workbench(page);
  }

  async exported(title: string) {
    await this.button("Export").click();
    return readFileSync(await this.download(new RegExp(`^${title} `)), "utf8");
  }

  /** Waits for the change to reach the address bar. */
  async changingLink(change: () => Promise<unknown>) {
    const before = this.page.url();
    await change();
    await expect(this.page).not.toHaveURL(before);
  }

  async download(button: string | RegExp) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.button(button).click()]);
    return download.path();
  }

  /** Sends a drop or a paste of a file, or of text. */
  async send(type: "drop" | "paste", content: Picked | string) {
    const sent = typeof content === "string" ? content : { name: content.name, bytes: [...content.buffer] };
    await this.page.evaluate(
      ({ type, sent }) => {
        const data = new DataTransfer();
        if (typeof sent === "string") data.setData("text", sent);
        else data.items.add(new File([new Uint8Array(sent.bytes)], sent.name));
        const init = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
        document.body.dispatchEvent(type === "drop" ? new DragEvent(type, init) : new ClipboardEvent(type, init));
      },
      { type, sent },
    );
  }

  async expectAccessible() {
    const { violations } = await new AxeBuilder({ page: this.page }).analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect(
      serious.map(({ id, nodes }) => [id, nodes.map(({ html, failureSummary }) => html + failureSummary)]),
    ).toEqual([]);
  }
}

interface Fixtures {
  /** A test that provokes one removes it. */
  faults: string[];
  app: Workbench;
  /** Opens an address in a new browser profile. */
  stranger: (address: string) => Promise<Workbench>;
}

function watch(context: BrowserContext, site: string, faults: string[]) {
  context.on("request", (request) => {
    const isAsset = request.method() === "GET" && request.url().startsWith(site) && !request.url().includes("?");
    if (!isAsset && !request.url().startsWith("blob:")) faults.push(`request: ${request.url()}`);
  });
  context.on("weberror", (error) => faults.push(`error: ${error.error().message}`));
  context.on("console", (message) => message.type() === "error" && faults.push(`console: ${message.text()}`));
  context.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
}

export const test = base.extend<Fixtures>({
  faults: async ({ context, baseURL }, use) => {
    const faults: string[] = [];
    watch(context, `${baseURL}`, faults);
    await use(faults);
    expect(faults).toEqual([]);
  },
  app: async ({ page, faults: _watched }, use) => {
    await page.goto("");
    await use(new Workbench(page));
  },
  stranger: async ({ browser, baseURL, faults }, use) => {
    const contexts: BrowserContext[] = [];
    await use(async (address) => {
      const context = await browser.newContext();
      contexts.push(context);
      watch(context, `${baseURL}`, faults);
      const page = await context.newPage();
      await page.goto(address);
      return new Workbench(page);
    });
    for (const context of contexts) await context.close();
  },
});
