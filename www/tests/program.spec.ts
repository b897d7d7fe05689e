// Whole programs, from drop to answer.

import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { asFile, exampleFile, packedProgram, programs, unvirt, wholeProgram } from "./programs";
import { test } from "./workbench";

test("the crackme opens at its check, and runs in the console", async ({ app, page }) => {
  await app.openExample("A crackme", "check");
  await app.tab("Console").click();
  for (const [password, answer, status] of [
    ["guess", "Wrong.", 1],
    ["unvirted", "Correct!", 0],
  ] as const) {
    await app.button(/^Start/).click();
    await expect(page.getByRole("log")).toHaveText("Password:");
    await page.getByLabel("Input", { exact: true }).fill(password);
    await page.keyboard.press("Enter");
    await expect(page.getByRole("log")).toHaveText(`Password: ${password} ${answer}`);
    await expect(page.getByText(`Exited with status ${status}`)).toBeVisible();
  }
  await app.expectAccessible();
});

test("a missing file is asked for by name, and kept", async ({ app, page }) => {
  await app.pick(wholeProgram());
  await app.shows("main");
  await app.tab("Console").click();
  await page.getByLabel("Command line").fill('"dear reader"');
  await app.button("Start").click();
  const [chooser] = await Promise.all([
    page.waitForEvent("filechooser"),
    app.button("Choose data/greeting.txt").first().click(),
  ]);
  await chooser.setFiles(asFile("anything", "Hello"));
  await expect(page.getByRole("log")).toContainText("Hello, dear reader!");
  await app.button("unvirt").click();
  await app.button(/^main/).click();
  await app.shows("main");
  await app.button("Start").click();
  await expect(page.getByRole("log")).toContainText("Hello, nobody!");
});

test("a program is told from the data files that come with it", async ({ app, page }) => {
  await app.pick([asFile("greeting.txt", "Hi"), wholeProgram()]);
  await app.shows("main");
  await expect(app.button(/^Whole program/)).toHaveAttribute("aria-current", "true");
  await expect(app.code).toContainText("Hi, nobody!");
  await app.tab("Console").click();
  await app.button("Start").click();
  await expect(page.getByRole("log")).toContainText("Hi, nobody!");
});

test("a function that stayed a call is reached from the call", async ({ app, page }) => {
  await app.pick(wholeProgram());
  await app.liftAt("twice");
  await app.shows("twice");
  await page.getByText("More options").click();
  await app.liftWith({ "Calls to keep": "paths" });
  await app.graph("Recovered").locator('tspan[data-key="@paths"]').first().dblclick();
  await app.shows("paths");
});

test("lifting the whole program asks for the file that it opens", async ({ app, page, stranger }) => {
  await app.pick(wholeProgram());
  await app.button(/^Whole program/).click();
  const [chooser] = await Promise.all([
    page.waitForEvent("filechooser"),
    app.button("Choose data/greeting.txt").click(),
  ]);
  await app.changingLink(() => chooser.setFiles(asFile("anything", "Howdy")));
  await expect(app.code).toContainText("Howdy");
  await expect((await stranger(page.url())).code).toContainText("Howdy");
});

test("a packed file is unpacked on the way, and can be saved", async ({ app }) => {
  await app.pick(packedProgram());
  await expect(app.page.getByText("Unpacked", { exact: true })).toBeVisible();
  await expect(app.summary).toBeVisible();
  await app.button("Export").click();
  expect(readFileSync(await app.download(/^Unpacked file/)).includes("in the clear")).toBe(true);
});

test("the patched file does what the original did", async ({ app }) => {
  await app.pick(exampleFile("loop"));
  await app.shows("power");
  await app.button("Export").click();
  const path = await app.download(/^Patched file/);
  const { report, blocks } = JSON.parse(unvirt("lift", path, "--at", "power", "--emit", "json"));
  expect(report.vm.bytecode).toEqual([]);
  expect(JSON.stringify(blocks)).toContain("urem");
});

test("a choice can be overruled in Trust", async ({ app, page }) => {
  await app.pick(programs());
  await app.liftAt("scratchy");
  await app.shows("scratchy");
  await expect(app.graph("Recovered")).not.toContainText("store");
  await page.getByRole("region", { name: "Choices" }).getByRole("button", { name: "Make variable" }).first().click();
  await expect(app.graph("Recovered")).toContainText("store");
  await expect(page.getByLabel("Variable memory")).toHaveValue(/0x/);
});

test("the functions of a result are walked by clicking calls", async ({ app, page }) => {
  await app.pick(wholeProgram());
  await app.liftAt("twice");
  await app.shows("twice");
  await app.selectValue("@paths");
  await app.shows("paths");
  await app.name("1:%a0", "depth");
  await expect(app.code).toContainText(/paths\(\w+ depth\)/);
  await page.reload();
  await app.shows("paths");
  await page.getByLabel("Function of the result").selectOption({ index: 0 });
  await app.shows("twice");
});

test("an input is found for a text, and run", async ({ app, page }) => {
  await app.openExample("A crackme", "check");
  await app.tab("Console").click();
  await page.getByLabel("Text to reach").fill("Correct!");
  await app.button("Find an input").click();
  await expect(page.getByRole("status", { name: "Answer" })).toContainText("unvirted");
  await expect(page.getByRole("log")).toContainText("Correct!");
});

test("an input is found for a block of the whole program", async ({ app, page }) => {
  await app.pick(wholeProgram("gate"));
  await app.shows("main");
  await app.changingLink(() => app.button(/^Whole program/).click());
  await app.tab("Console").click();
  await expect(app.button(/^Reach block/)).toHaveCount(0);
  await app.line(/call @f?puts/).click({ position: { x: 2, y: 6 } });
  await app.button(/^Reach block/).click();
  await expect(page.getByRole("status", { name: "Answer" })).toHaveText("k");
  await expect(page.getByRole("log")).toContainText("open");
});
