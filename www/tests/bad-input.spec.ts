import { readFileSync } from "node:fs";
import { deflateSync } from "node:zlib";
import { expect, type Page } from "@playwright/test";
import { asFile, exampleFile, here, programs } from "./programs";
import { test } from "./workbench";

const MARKUP = "<img src=x onerror=alert(1)>";
const fixture = (name: string) => readFileSync(here("fixtures", name), "utf8").trim();

async function analysisWorker(page: Page) {
  const isAnalysis = () => self.name === "analysis";
  for (const worker of page.workers()) if (await worker.evaluate(isAnalysis)) return worker;
  throw new Error("there is no analysis worker");
}

test("a bad file gets a message that names the cause, and the work stays", async ({ app }) => {
  await app.openExample("A loop", "power");
  const elf = exampleFile("branch").buffer;
  const arm = Buffer.from(elf);
  arm.writeUInt16LE(183, 18);
  const files: [Uint8Array | string, RegExp][] = [
    ["", /empty/],
    [elf.subarray(0, 100), /truncated/],
    [arm, /Unsupported architecture/],
    ["Dear reader", /Unknown file format/],
    [fixture("v1.unvirt").slice(0, 500), /project file is cut or damaged/],
    ['{"unvirtProject": 3}', /newer version/],
  ];
  for (const [contents, message] of files) {
    await app.pick(asFile("bad", contents));
    await expect(app.alert).toContainText(message);
    await app.shows("power");
  }
});

test("bad typing gets a message that names the cause", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await app.liftAt("0x10");
  await expect(app.alert).toContainText("not mapped");
  await app.liftAt("nowhere");
  await expect(app.alert).toContainText('Unknown symbol "nowhere"');
  await page.getByLabel("Signature").fill("int f(");
  await app.button("Lift").click();
  await expect(app.alert).toContainText("Bad signature");
  await expect(page.getByLabel("Signature")).toHaveValue("int f(");
  await app.button("Dismiss").click();
  await app.send("paste", "48 89 f");
  await expect(app.alert).toContainText("odd number");
});

test("a budget that runs out leaves a partial graph with the reason", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await page.getByText("More options").click();
  await page.getByLabel("Instructions", { exact: true }).fill("30");
  await app.button("Lift").click();
  await expect(app.summary).toContainText("Partial");
  await expect(page.locator("[data-unresolved]").first()).toContainText(/limit|budget/);
});

test("a bad link gets a message that names the cause", async ({ app, page }) => {
  const link = fixture("v1.link");
  const links: [string, RegExp][] = [
    [link.slice(0, 700), /link is cut or damaged/],
    [`3${link.slice(1)}`, /newer version/],
    [`${link.slice(0, 300)}AAAA${link.slice(304)}`, /link is cut or damaged/],
    [`1.${deflateSync(Buffer.alloc(17 << 20)).toString("base64url")}`, /inflates past the limit of 16777216 bytes/],
    ["top", /does not start with a version/],
  ];
  for (const [fragment, message] of links) {
    await page.goto(`#${fragment}`);
    await expect(app.alert).toContainText(message);
    await expect(app.button("Choose a file")).toBeVisible();
  }
});

test("markup in a file's name, a symbol or a comment stays text", async ({ app, page, stranger }) => {
  await app.pick({ ...programs(), name: `${MARKUP}.exe` });
  await app.liftAt(MARKUP);
  await app.shows(MARKUP);
  await app.changingLink(() => app.selectValue("%0"));
  await app.changingLink(() => app.answer(";", MARKUP));
  const receiver = await stranger(page.url());
  await receiver.shows(MARKUP);
  await expect(receiver.blocks).toContainText(MARKUP);
  await expect(receiver.page.getByRole("heading", { level: 1 })).toHaveText(`${MARKUP}.exe`);
  await expect(receiver.page.locator('img[src="x"]')).toHaveCount(0);
});

test("notes in a project file cannot add code to the C", async ({ app }) => {
  const notes = { names: { "%a0": "x); abort(" }, comments: { "%a1": "one\nabort(); \\" } };
  await app.pick(asFile("notes.unvirt", JSON.stringify({ ...JSON.parse(fixture("v1.unvirt")), notes })));
  await app.shows("power");
  await expect(app.code.locator(".cm-line", { hasText: "power" })).toHaveText(/\/\/ one abort\(\); \\\.$/);
});

test("a worker that is cancelled or dies is replaced, and the work is kept", async ({ app, page, faults }) => {
  await app.openExample("A branch", "withdraw");
  await app.changingLink(() => app.selectValue("%amount"));
  await app.changingLink(() => app.answer("n", "price"));

  await (await analysisWorker(page)).evaluate(() => {
    self.onmessage = null;
  });
  await app.button("Lift").click();
  await app.button("Cancel").click();
  await expect(app.code).toContainText("price");
  await app.button("Lift again").click();
  await expect(app.selection).toBeHidden();

  await (await analysisWorker(page)).evaluate(() => {
    self.onmessage = () => {
      throw new Error("broken on purpose");
    };
  });
  await app.button("Lift").click();
  await expect(app.alert).toContainText("worker stopped unexpectedly");
  await page.getByLabel("Fixed arguments").fill("amount=77");
  await app.button("Lift").click();
  await expect(app.code).toContainText(/77|0x4d/);
  await expect(app.code).toContainText("price");
  expect(faults.splice(0).filter((fault) => !fault.includes("broken on purpose"))).toEqual([]);
});
