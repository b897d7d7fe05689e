import { expect } from "@playwright/test";
import { programs } from "./programs";
import { test } from "./workbench";

test("a result says whether it is complete, checked and built on assumptions", async ({ app, page }) => {
  await app.openExample("A branch", "withdraw");
  await expect(app.summary).toContainText(/Complete.*Check passed · (\d+)\/\1 edges.*\d+ assumption/);
  await app.pick(programs());
  await app.liftAt("stuck");
  await app.shows("stuck");
  await expect(app.summary).toContainText("Partial");
  await page
    .getByRole("region", { name: "Tools" })
    .getByRole("listitem")
    .filter({ hasText: "rdmsr" })
    .getByRole("button")
    .click();
  await expect(app.selection).toContainText(".exit");
});

test("advice is a button", async ({ app, page }) => {
  await app.pick(programs());
  await app.liftAt("packed");
  await app.shows("packed");
  await app.button("Lift without it").click();
  await expect(app.summary).toContainText("Still an interpreter");
  await app.button("Run start-up first").click();
  await expect(app.summary).toContainText("Complete");
  await expect(page.getByRole("checkbox", { name: "Run start-up first" })).toBeChecked();
  await expect(app.code).toContainText(/\+ (41|0x29)/);
});

test("the original and the recovered function run on typed arguments", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await app.tab("Run").click();
  for (const [name, value] of Object.entries({ base: "3", exponent: "0x5", modulus: "1000" })) {
    await page.getByRole("textbox", { name }).fill(value);
  }
  await page.keyboard.press("Enter");
  await expect(page.getByRole("row", { name: /^Result/ }).getByRole("cell")).toHaveText([/243/, /243/]);
  await expect(page.getByText("They agree")).toBeVisible();
  await page.getByRole("textbox", { name: "base" }).fill("three");
  await page.keyboard.press("Enter");
  await expect(app.alert).toContainText("three");
});

test("a typed expression is simplified", async ({ app, page }) => {
  await app.openExample("MBA", "mix");
  await app.tab("Simplify").click();
  await page.getByLabel("Expressions").fill("(x ^ y) + 2 * (x & y)\nx +");
  await expect(page.getByLabel("Simplified").locator("code")).toHaveText([/^x ?\+ ?y$/, /Line 2, column/]);
});
