// Prints the page's figures. Times are wall times, so run it on a quiet machine.

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, type Locator, type Page } from "@playwright/test";
import type { Options } from "../src/engine/types";
import { asFile, here, programs, unvirt } from "../tests/programs";
import { test } from "../tests/workbench";

const REPEATS = 5;
const median = (numbers: number[]) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1] ?? Number.NaN;
const row = (...cells: (string | number)[]) =>
  console.log(`| ${cells.map((cell) => (typeof cell === "number" ? Math.round(cell) : cell)).join(" | ")} |`);

/** Milliseconds from a click until this many blocks are painted, and the longest that the main thread was held. */
const timeClick = (button: Locator, blocks: number) =>
  button.evaluate(async (button: HTMLElement, blocks) => {
    const started = performance.now();
    let [tick, held] = [started, 0];
    const heartbeat = setInterval(() => {
      [tick, held] = [performance.now(), Math.max(held, performance.now() - tick)];
    });
    const frame = () => new Promise(requestAnimationFrame);
    const earlier = document.querySelector("[data-block]");
    button.click();
    const drawn = () => document.querySelectorAll(".canvas-host:not(.stale) [data-block]");
    while (drawn().length < blocks || drawn()[0] === earlier) await frame();
    await frame();
    const total = performance.now() - started;
    // The native graph and the link come later.
    await new Promise((resolve) => setTimeout(resolve, 500));
    clearInterval(heartbeat);
    return { total, held };
  }, blocks);

async function liftMilliseconds(page: Page) {
  const duration = await page.locator(".summary time").getAttribute("datetime");
  return 1000 * Number(duration?.slice(2, -1));
}

test("first load", async ({ context, page }) => {
  const bodies = new Map<string, Promise<Buffer>>();
  context.on("response", (response) => bodies.has(response.url()) || bodies.set(response.url(), response.body()));
  await page.goto("", { waitUntil: "networkidle" });
  const sizes = (await Promise.all(bodies.values())).map((body) => gzipSync(body).length);
  row("First load, gzipped KB", sizes.reduce((sum, size) => sum + size) / 1000);
});

test("examples", async ({ stranger }) => {
  row("Example, in a new profile", "Click to graph, ms", "Main thread held, ms");
  for (const title of ["A branch", "A loop", "A nested VM", "A flattened function", "MBA"]) {
    const runs = [];
    while (runs.length < REPEATS) {
      const app = await stranger("");
      // About as long as it takes to read the first screen.
      await app.page.waitForTimeout(1500);
      runs.push(await timeClick(app.button(new RegExp(`^${title}`)), 1));
      await app.page.context().close();
    }
    row(title, median(runs.map((run) => run.total)), Math.max(...runs.map((run) => run.held)));
  }
});

test("500 blocks", async ({ app, page }) => {
  await app.pick(programs());
  const [layouts, holds] = [[] as number[], [] as number[]];
  while (layouts.length < REPEATS) {
    await app.liftAt("choose");
    await app.shows("choose");
    const { total, held } = await timeClick(app.button(/^five_hundred_blocks/), 500);
    layouts.push(total - (await liftMilliseconds(page)));
    holds.push(held);
  }
  row("500 blocks", "First layout and drawing, ms", "Median, ms", "Main thread held, ms");
  row("", layouts[0] ?? 0, median(layouts), Math.max(...holds));
});

/** A long run of our own, and the cases of `cargo bench` if their files are there. */
function workloads() {
  const own = { name: "long_run", bytes: programs("-DLONG_RUN").buffer, options: { at: "long_run" } };
  const folder = process.env.UNVIRT_BENCH_FILES;
  if (!folder) return [own];
  const manifest = readFileSync(process.env.UNVIRT_BENCH_CASES ?? here("../../benches/lift/tigress.json"), "utf8");
  const listed: (Options & { name: string; file: string })[] = JSON.parse(manifest);
  return [
    own,
    ...listed.map(({ name, file, ...options }) => ({ name, bytes: readFileSync(join(folder, file)), options })),
  ];
}

test("warm wasm against native", async ({ app, page }) => {
  row("Whole lift, best of five", "Native process, ms", "Warm wasm, ms", "Share of the native rate");
  for (const { name, bytes, options } of workloads()) {
    const file = { name, sha256: createHash("sha256").update(bytes).digest("hex") };
    const project = JSON.stringify({ unvirtProject: 1, file, options, bytes: bytes.toString("base64") });
    const path = test.info().outputPath(name);
    writeFileSync(path, project);
    await app.changingLink(() => app.pick(asFile(name, project)));
    await expect(app.summary).toContainText("Complete");
    let [native, wasm] = [Infinity, Infinity];
    for (let run = 0; run < REPEATS; run++) {
      await timeClick(app.button("Lift"), 1);
      wasm = Math.min(wasm, await liftMilliseconds(page));
      const started = performance.now();
      unvirt("lift", path, "--quiet");
      native = Math.min(native, performance.now() - started);
    }
    row(name, native, wasm, (native / wasm).toFixed(2));
  }
});
