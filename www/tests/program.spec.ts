// Whole programs, from drop to answer.

import { expect } from "@playwright/test";
import { asFile, wholeProgram } from "./programs";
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
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), app.button("Choose data/greeting.txt").first().click()]);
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
  await app.tab("Console").click();
  await app.button("Start").click();
  await expect(page.getByRole("log")).toContainText("Hi, nobody!");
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
