import { expect } from "@playwright/test";
import { exampleFile, here, unvirt } from "./programs";
import { test } from "./workbench";

test("a value lights its definition, uses, block and x86 in every pane", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  const key = (await app.blocks.locator("g[data-key]", { hasText: "urem" }).first().getAttribute("data-key")) ?? "";
  await app.selectValue(key);
  await expect(app.blocks.locator(".definition")).toHaveCount(1);
  await expect(app.blocks.locator(".use").first()).toBeVisible();
  await expect(page.locator("[data-block].lit")).toContainText("urem");
  await expect(page.locator("[data-native-block].lit")).toHaveCount(1);
  await expect(app.selection).toContainText(/from 0x[0-9a-f]+ div/);
  await expect(app.code.locator(".definition, .use").first()).toBeVisible();
  for (const [pane, line] of Object.entries({ IR: "urem", LLVM: "urem", x86: "div" })) {
    await app.tab(pane).click();
    await expect(app.code.locator(".lit")).toContainText(line);
    await expect(app.code.locator(".lit")).toBeInViewport();
  }
  await app.tab("C").click();
  await app.code.getByText("exponent").first().click();
  await expect(app.selection).toHaveText("%exponent");
});

test("names and comments reach every pane, and outlast a change of options", async ({ app, page }) => {
  await app.openExample("A branch", "withdraw");
  await app.selectValue("%amount");
  await app.answer("n", "balance");
  await expect(app.alert).toContainText("already in use");
  await page.keyboard.press("Escape");
  await app.answer("n", "price");
  await app.blocks.locator("g[data-key]", { hasText: "store" }).locator(".token-keyword").click();
  await app.answer(";", "pay for it");
  await expect(app.graph("Recovered")).toContainText("; pay for it");
  for (const pane of ["IR", "LLVM", "C"]) {
    await app.tab(pane).click();
    await expect(app.code).toContainText("price");
    await expect(app.code).toContainText("pay for it");
    await expect(app.code).not.toContainText("amount");
  }
  await page.getByText("More options").click();
  await page.getByLabel("Check the result").uncheck();
  await app.button("Lift").click();
  await expect(app.summary).toContainText("Not checked");
  await expect(app.code).toContainText("price");
  await expect(app.code).toContainText("pay for it");
});

test("the usual keys work, with no mouse", async ({ app, page }) => {
  const { keyboard } = page;
  await expect(app.button("Choose a file")).toBeVisible();
  for (let presses = 0; presses < 7; presses++) await keyboard.press("Tab");
  await expect(app.button(/^A loop/)).toBeFocused();
  await keyboard.press("Enter");
  await app.shows("power");

  await expect(app.graph("Recovered").getByRole("application")).toBeFocused();
  await keyboard.press("ArrowDown");
  await keyboard.press("Tab");
  await expect(app.tab("IR")).toHaveAttribute("aria-selected", "true");
  await keyboard.press("Space");
  await expect(app.graph("Recovered")).toBeHidden();
  await keyboard.press("Space");
  await expect(app.graph("Recovered").getByRole("application")).toBeFocused();
  await expect(app.selection).toHaveText("b0");
  await app.answer("g", "b2");
  await expect(app.selection).toHaveText("b2");
  await keyboard.press("Escape");
  await expect(app.selection).toHaveText("b0");
  await keyboard.press("Tab");
  await expect(app.graph("Recovered").getByRole("button", { name: "Zoom in" })).toBeFocused();
  await keyboard.press("?");
  await expect(app.dialog).toContainText("Rename");
  await keyboard.press("Escape");
  await expect(app.dialog).toBeHidden();
});

test("exports equal the command's output, and the SVG stands alone", async ({ app, page }) => {
  await app.pick(exampleFile("loop"));
  await app.shows("power");
  for (const title of ["IR", "C", "LLVM", "DOT", "JSON"]) {
    const native = unvirt("lift", here("../examples/loop.bin"), "--emit", title.toLowerCase());
    expect((await app.exported(title)).trimEnd()).toBe(native.trimEnd());
  }
  const svg = await app.exported("SVG");
  expect(svg).not.toContain("var(");
  expect(svg.match(/data-block=/g)).toHaveLength(await app.blocks.count());
  const parsed = (text: string) => new DOMParser().parseFromString(text, "image/svg+xml").documentElement.tagName;
  const blank = await page.context().newPage();
  expect(await blank.evaluate(parsed, svg)).toBe("svg");
});
