import { expect } from "@playwright/test";
import { asFile, programs } from "./programs";
import { test } from "./workbench";

for (const colorScheme of ["light", "dark"] as const) {
  test.describe(`the ${colorScheme} theme`, () => {
    test.use({ colorScheme });

    test("has no serious accessibility finding", async ({ app, page }) => {
      await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
      await app.pick(asFile("empty", ""));
      await expect(app.alert).toBeVisible();
      await app.expectAccessible();
      await app.openExample("A branch", "withdraw");
      await app.selectValue("%0");
      await app.expectAccessible();
      await app.tab("IR").click();
      await app.tab("Run").click();
      await app.button("Run").click();
      await app.expectAccessible();
      for (const name of ["Share", "Export", "Paste", "Help"]) {
        await app.button(name).click();
        await app.expectAccessible();
        await page.keyboard.press("Escape");
      }
      await app.pick(programs());
      await app.liftAt("stuck");
      await app.shows("stuck");
      await app.tab("Trust").click();
      await app.expectAccessible();
    });
  });
}

test("a chosen theme outlasts the page", async ({ app, page }) => {
  await app.button("Dark theme").click();
  await page.reload();
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");
});

for (const width of [1024, 375]) {
  test(`nothing overflows at ${width} px`, async ({ app, page }) => {
    await page.setViewportSize({ width, height: 720 });
    const pageWidth = () => page.evaluate(() => document.documentElement.scrollWidth);
    expect(await pageWidth()).toBe(width);
    await app.openExample("A loop", "power");
    expect(await pageWidth()).toBe(width);
    await expect(app.blocks.first()).toBeInViewport({ ratio: 1 });
    await expect(app.button("Share")).toBeInViewport({ ratio: 1 });
    await expect(app.code).toBeVisible();
  });
}

test("the policy allows nothing inline and no other origin", async ({ app: { page } }) => {
  const policy = (await page.locator('meta[http-equiv="Content-Security-Policy"]').getAttribute("content")) ?? "";
  expect(policy).toContain("default-src 'none'");
  const sources = policy.split(";").flatMap((directive) => directive.trim().split(" ").slice(1));
  expect(new Set(sources)).toEqual(new Set(["'none'", "'self'", "'wasm-unsafe-eval'"]));
});
