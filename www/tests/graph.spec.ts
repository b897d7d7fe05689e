import { expect, type Locator } from "@playwright/test";
import { programs } from "./programs";
import { test } from "./workbench";

/** The strongest of red, green and blue in an element's colour. */
async function hue(element: Locator) {
  const channels = (await element.evaluate((it) => getComputedStyle(it).color)).match(/\d+/g)?.map(Number) ?? [];
  return ["red", "green", "blue"][channels.indexOf(Math.max(...channels))];
}

test("edges differ by colour, and by more than colour", async ({ app }) => {
  await app.openExample("A loop", "power");
  const edge = (kind: string) => app.graph("Recovered").locator(`.edge.${kind}`).first();
  expect(await Promise.all(["taken", "not-taken", "jump"].map(edge).map(hue))).toEqual(["green", "red", "blue"]);
  await expect(edge("taken")).toContainText("true");
  await expect(edge("not-taken")).toContainText("false");
  await expect(edge("not-taken").locator(".wire")).not.toHaveCSS("stroke-dasharray", "none");
  await expect(edge("loop")).toContainText("loop");
  const fill = (style: string) =>
    app.blocks
      .locator(`.token-${style}`)
      .first()
      .evaluate((it) => getComputedStyle(it).fill);
  expect(new Set(await Promise.all(["keyword", "value", "number", "type"].map(fill))).size).toBe(4);
});

test("switch edges carry their cases, and unresolved edges their cause", async ({ app, page }) => {
  await app.pick(programs());
  await app.liftAt("choose");
  await app.shows("choose");
  const labels = await app.graph("Recovered").locator(".edge.switch text").allTextContents();
  expect(labels).toEqual(expect.arrayContaining(["0", "1", "2", "3"]));
  await app.liftAt("stuck");
  await app.shows("stuck");
  await expect(page.locator("[data-unresolved]")).toContainText("rdmsr");
});

test("the graph pans, zooms, fits and follows its minimap", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  const graph = app.graph("Recovered");
  const place = async () => (await app.blocks.first().boundingBox()) ?? { x: 0, y: 0, width: 0 };
  await graph.getByRole("button", { name: "Fit" }).click();
  const fitted = await place();
  await graph.getByRole("button", { name: "Zoom in" }).click();
  expect((await place()).width).toBeGreaterThan(fitted.width);

  const zoomed = await place();
  await graph.locator("svg.graph").hover({ position: { x: 20, y: 20 } });
  const { x = 0, y = 0 } = (await graph.locator("svg.graph").boundingBox()) ?? {};
  await page.mouse.down();
  await page.mouse.move(x + 70, y + 20);
  await page.mouse.up();
  expect((await place()).x).toBeCloseTo(zoomed.x + 50, 0);

  await graph.locator(".minimap").click({ position: { x: 40, y: 78 } });
  expect((await place()).y).toBeLessThan(zoomed.y);
  await graph.getByRole("button", { name: "Fit" }).click();
  expect(await place()).toEqual(fitted);
});

test("blocks of a large graph are all drawn, and none overlap", async ({ app }) => {
  await app.pick(programs());
  await app.liftAt("five_hundred_blocks");
  await app.shows("five_hundred_blocks");
  await expect.poll(() => app.blocks.count()).toBeGreaterThanOrEqual(500);
  const overlaps = await app.blocks.locator(".face").evaluateAll((faces) => {
    const boxes = faces.map((face) => face.getBoundingClientRect());
    const meet = (a: DOMRect, b: DOMRect) =>
      a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return boxes.filter((a) => boxes.some((b) => a !== b && meet(a, b))).length;
  });
  expect(overlaps).toBe(0);
});

test("the interpreter stands beside the result, with the counts and what was found of it", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await expect(page.locator("[data-native-block]").first()).toBeVisible();
  expect(await page.locator("[data-native-block]").count()).toBeGreaterThan(await app.blocks.count());
  await expect(app.summary).toContainText(/[\d,]+ x86 instructions run\s*\d+ operations in [\d.]+ m?s/);
  await expect(app.graph("Native")).toContainText(/VM counter\s*r\w+/);
  await expect(app.graph("Native")).toContainText(/Byte code\s*0x[0-9a-f]+–0x[0-9a-f]+/);
});
