// The npm package, installed outside the checkout.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "@playwright/test";
import { build, preview } from "vite";
import { exampleFile, here, unvirt } from "./programs";

const file = exampleFile("loop").buffer.toString("base64");
const native = () => unvirt("lift", here("../examples/loop.bin"));
let root = "";
const run = (command: string, ...words: string[]) => execFileSync(command, words, { cwd: root, encoding: "utf8" });

test.beforeAll(() => {
  root = mkdtempSync(join(tmpdir(), "unvirt-"));
  cpSync(here("consumer"), root, { recursive: true });
  writeFileSync(join(root, "package.json"), '{ "type": "module" }');
  run("npm", "install", "--offline", "--no-audit", process.env.UNVIRT_PACKAGE ?? here("../../target/unvirt.tgz"));
});

test.afterAll(() => rmSync(root, { recursive: true }));

test("it type-checks, and lifts in Node", () => {
  run(here("../node_modules/.bin/tsc"), "--strict", "--module", "nodenext", "--target", "esnext", "lift.ts");
  const script = 'import { lift } from "./lift.js"; process.stdout.write(lift(process.argv[1]));';
  expect(run("node", "--input-type=module", "--eval", script, file)).toBe(native());
});

test("it takes any buffer, refuses a misspelt option, and outlasts a trap", () => {
  const script = `
    import assert from "node:assert";
    import { Program, simplify } from "unvirt";
    const program = Program.open("loop.bin", Uint8Array.from(Buffer.from(process.argv[1], "base64")).buffer);
    assert.throws(() => program.lift({ at: "power", signatur: "int f()" }), /unknown option "signatur"/);
    assert.throws(() => program.lift({ at: "power", limits: { step: 1 } }), /unknown option "step"/);
    const before = program.lift({ at: "power" });
    const deep = { at: "power", types: "int " + "(".repeat(1e5) + "x" + ")".repeat(1e5) + ";", limits: { nesting: 1e6 } };
    assert.throws(() => program.lift(deep), (error) => error instanceof WebAssembly.RuntimeError || error instanceof RangeError);
    assert.deepEqual(simplify("x ^ x", 32), [{ expression: "0" }]);
    assert.equal(program.lift({ at: "power" }).emit("ir"), before.emit("ir"));
    process.stdout.write(before.emit("ir"));`;
  expect(run("node", "--input-type=module", "--eval", script, file)).toBe(native());
});

test("it lifts in a bundled page", async ({ page }) => {
  const config = { root, configFile: false, logLevel: "warn", preview: { port: 0 } } as const;
  await build(config);
  const server = await preview(config);
  await page.goto(server.resolvedUrls?.local[0] ?? "");
  await page.getByLabel("File").fill(file);
  expect(await page.locator("output").textContent()).toBe(native());
  await server.close();
});
