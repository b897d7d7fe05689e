import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { asFile, exampleFile, here, unvirt } from "./programs";
import { test, Workbench } from "./workbench";

const fixture = (name: string) => readFileSync(here("fixtures", name), "utf8");

async function annotate(app: Workbench) {
  await app.changingLink(() => app.selectValue("%a1"));
  await app.changingLink(() => app.answer("n", "shift"));
  await app.changingLink(() => app.answer(";", "bit by bit"));
}

async function expectAnnotated(app: Workbench) {
  await app.shows("power");
  await expect(app.summary).toContainText("Complete");
  await expect(app.selection).toHaveText("%shift");
  await expect(app.code).toContainText("bit by bit");
}

async function copied(app: Workbench, button: string) {
  await app.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await app.button(button).click();
  await expect(app.button(button)).toContainText("Copied");
  return app.page.evaluate(() => navigator.clipboard.readText());
}

test.describe("with work on a picked file", () => {
  test.beforeEach(async ({ app }) => {
    await app.pick(exampleFile("loop"));
    await app.shows("power");
    await annotate(app);
  });

  test("the link needs no file, and says what it holds", async ({ app, page, stranger }) => {
    await app.button("Share").click();
    await expect(app.dialog).toContainText("contains the bytes of your file");
    const link = await copied(app, "Copy link");
    expect(link).toBe(page.url());
    expect(link.length).toBeLessThan(2000);
    await expect(app.dialog).toContainText(`${link.length.toLocaleString("en-US")} characters`);
    const receiver = await stranger(link);
    await expectAnnotated(receiver);
    expect(await receiver.blocks.allTextContents()).toEqual(await app.blocks.allTextContents());
  });

  test("the short link asks for its file, and knows it", async ({ app, stranger }) => {
    await app.button("Share").click();
    const receiver = await stranger(await copied(app, "Copy short link"));
    await expect(receiver.page.getByText("This link needs the file loop.bin")).toBeVisible();
    await receiver.pick(exampleFile("branch"));
    await expect(receiver.alert).toContainText("SHA-256 differs");
    await receiver.pick(exampleFile("loop"));
    await expectAnnotated(receiver);
  });

  test("the page and the command open the project file", async ({ app, stranger }) => {
    await app.button("Share").click();
    const path = await app.download("Download");
    expect(unvirt("lift", path)).toContain("; %shift: bit by bit");
    const receiver = await stranger("");
    await receiver.pick(asFile("power.unvirt", readFileSync(path)));
    await expectAnnotated(receiver);
  });

  test("recent work comes back, and can be cleared", async ({ app, page }) => {
    await app.button("unvirt").click();
    await page.reload();
    await app.button(/^power/).click();
    await expectAnnotated(app);
    await app.button("unvirt").click();
    await app.button("Clear recent work").click();
    await expect(app.dialog).toContainText("2 notes");
    await app.button("Keep").click();
    await app.button("Clear recent work").click();
    await app.button("Clear").click();
    await expect(app.button(/^power/)).toBeHidden();
    await page.reload();
    await expect(app.button("Choose a file")).toBeVisible();
    await expect(page.getByText("Recent work")).toBeHidden();
  });

  test("Back returns to the last function", async ({ app, page }) => {
    await app.changingLink(() => app.pick(exampleFile("branch")));
    await app.shows("withdraw");
    await page.goBack();
    await expectAnnotated(app);
  });
});

test.describe("version 1 stays readable:", () => {
  test("a link", async ({ stranger }) => {
    await expectAnnotated(await stranger(`#${fixture("v1.link")}`));
  });

  test("a short link", async ({ stranger }) => {
    const app = await stranger(`#${fixture("v1-short.link")}`);
    await expect(app.page.getByText("This link needs the file")).toBeVisible();
    await app.pick(asFile("loop.bin", Buffer.from(JSON.parse(fixture("v1.unvirt")).bytes, "base64")));
    await expectAnnotated(app);
  });

  test("a project file", async ({ app }) => {
    await app.pick(asFile("v1.unvirt", fixture("v1.unvirt")));
    await expectAnnotated(app);
  });

  test("the store", async ({ browser, baseURL }) => {
    const origins = [
      { origin: new URL(`${baseURL}`).origin, localStorage: [], indexedDB: JSON.parse(fixture("v1-store.json")) },
    ];
    const context = await browser.newContext({ storageState: { cookies: [], origins } });
    const app = new Workbench(await context.newPage());
    await app.page.goto("");
    await app.button(/^power/).click();
    await expectAnnotated(app);
    await app.button("unvirt").click();
    await app.page.reload();
    await app.button(/^power.*2 notes/).click();
    await expectAnnotated(app);
    await context.close();
  });
});

test("version 2 stays readable", async ({ app }) => {
  await app.pick(asFile("v2.unvirt", fixture("v2.unvirt")));
  await expectAnnotated(app);
  await expect(app.graph("Recovered")).toContainText("%half: i32 = lshr");
});
