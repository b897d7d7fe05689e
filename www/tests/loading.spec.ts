import { EventEmitter, once } from "node:events";
import { expect } from "@playwright/test";
import { programs } from "./programs";
import { test, Workbench } from "./workbench";

const REST = "**/rest-*.wasm";

test("the examples and their links need only the first part of the module", async ({ context, page, faults: _ }) => {
  await context.route(REST, () => {});
  await page.goto("");
  const app = new Workbench(page);
  for (const [title, name] of [
    ["A branch", "withdraw"],
    ["A nested VM", "gcd"],
    ["A flattened function", "parse_number"],
    ["MBA", "mix"],
  ] as const) {
    await app.openExample(title, name);
    await (await app.newTab(page.url())).shows(name);
    await app.button("unvirt").click();
  }
});

test("a file that needs the rest waits for it", async ({ context, page, faults: _ }) => {
  const network = new EventEmitter();
  const released = once(network, "released");
  await context.route(REST, (route) => released.then(() => route.continue()));
  await page.goto("");
  const app = new Workbench(page);
  await Promise.all([page.waitForRequest(REST), app.pick(programs())]);
  await expect(app.alert).toHaveCount(0);
  network.emit("released");
  await expect(app.summary).toContainText("Check passed");
});

test("after one graph the page opens with no network", async ({ app, context, page }) => {
  await app.openExample("A branch", "withdraw");
  await page.waitForFunction(() => navigator.serviceWorker.controller);
  await context.route("**", (route) => route.abort());
  await context.setOffline(true);
  const offline = await app.newTab("");
  await offline.pick(programs());
  await expect(offline.summary).toContainText("Check passed");
});
