// Names and comments: where they go, and that none is ever lost.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { exampleFile, programs, unvirt } from "./programs";
import { test } from "./workbench";

test("two tabs keep each other's notes", async ({ app }) => {
  await app.openExample("A loop", "power");
  const other = await app.newTab(app.page.url());
  await other.shows("power");
  await app.name("%1", "square");
  await app.comment("%3", "so far");
  await other.changingLink(() => other.selectValue("%2"));
  await expect(other.code).toContainText("square");
  await other.name("%2", "bits");
  await other.page.close();
  await app.button("unvirt").click();
  await app.page.reload();
  await app.button(/^power.*3 notes/).click();
  for (const text of ["square", "so far", "bits"]) await expect(app.code).toContainText(text);
});

test("annotated work is never evicted", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await app.name("%1", "square");
  await app.send("paste", "c3 ".repeat(32));
  await app.dialog.getByRole("button", { name: "Lift" }).click();
  await app.shows("sub_401000");
  for (let offset = 1; offset <= 26; offset++) {
    const address = (0x401000 + offset).toString(16);
    await app.liftAt(address);
    await app.shows(`sub_${address}`);
  }
  await app.button("unvirt").click();
  await expect(app.button(/^sub_40101a/)).toBeVisible();
  await page.reload();
  await expect(app.button(/^sub_/)).toHaveCount(24);
  await app.button(/^power/).click();
  await expect(app.code).toContainText("square");
});

test("a note with no place is listed, and comes back", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await app.name("%1", "square");
  await app.name("%3", "product");
  await app.liftWith({ "Fixed arguments": "exponent=2" });
  await app.button("2 unplaced notes").click();
  await expect(page.getByRole("region", { name: "Unplaced" })).toContainText(/product was on %3: i32 = phi/);
  await app.expectAccessible();
  await page.reload();
  await app.liftWith({ "Fixed arguments": "" });
  await expect(app.graph("Recovered")).toContainText("%square: i32 = phi [b0: %base]");
  await expect(app.graph("Recovered")).toContainText("%product: i32 = phi [b0: 1]");
  await expect(app.summary).not.toContainText("unplaced");
});

test("an unplaced note can be put somewhere else", async ({ app }) => {
  await app.openExample("A loop", "power");
  await app.name("%3", "product");
  await app.liftWith({ "Fixed arguments": "exponent=2" });
  await app.button("1 unplaced note").click();
  await app.selectValue("%base");
  await app.button("Put on selection").click();
  await expect(app.selection).toHaveText("%product");
  await expect(app.summary).not.toContainText("unplaced");
});

test("a name stays on its counter when memory becomes private", async ({ app }) => {
  await app.pick(programs());
  await app.liftAt("collatz");
  await app.shows("collatz");
  const counter = /phi \[b\d+: 0\]/;
  await app.name(await app.keyOf(counter), "steps");
  await expect(app.graph("Recovered")).toContainText("store");
  await app.liftWith({ "Private memory": ".bss" });
  await expect(app.graph("Recovered")).not.toContainText("store");
  await expect(app.line(counter).first()).toContainText("%steps:");
  await expect(app.line(/= add %steps, 1/)).toHaveCount(1);
});

test("Back does not bring older notes, or a second row", async ({ app, page }) => {
  await app.pick(exampleFile("loop"));
  await app.shows("power");
  await app.name("%1", "older");
  await app.liftWith({ Signature: "uint32_t power(uint32_t x, uint32_t n, uint32_t m)" });
  await app.name("%1", "newer");
  await app.comment("%3", "so far");
  await page.goBack();
  await expect(app.code).toContainText("a2");
  await app.button("unvirt").click();
  await expect(app.button(/^power/)).toHaveCount(1);
  await app.pick(exampleFile("loop"));
  await expect(app.code).toContainText("newer");
  await expect(app.code).toContainText("so far");
  await expect(app.code).not.toContainText("older");
});

test("an example opens with its notes", async ({ app }) => {
  await app.openExample("A loop", "power");
  await app.name("%base", "x");
  await app.button("unvirt").click();
  await app.openExample("A loop", "power");
  await expect(app.code).toContainText("uint32_t x,");
});

test("a link's note does not overwrite one's own", async ({ app, page, stranger }) => {
  const sender = await stranger("");
  await sender.openExample("A loop", "power");
  await sender.name("%1", "theirs");
  await app.openExample("A loop", "power");
  await app.name("%1", "mine");
  await page.goto(sender.page.url());
  await expect(app.graph("Recovered")).toContainText("%theirs:");
  await app.button("1 unplaced note").click();
  await app.button("Remove theirs").click();
  await expect(app.graph("Recovered")).toContainText("%mine:");
});

test("a variable is renamed where it is clicked in the C", async ({ app }) => {
  await app.openExample("A nested VM", "gcd");
  await app.code.getByText("v1", { exact: true }).first().click();
  await app.answer("n", "rem");
  await expect(app.code).toContainText("rem = a % b;");
  await expect(app.code).toContainText("b = rem;");
});

test("every note is in every export, and in the command's output", async ({ app }) => {
  await app.openExample("A loop", "power");
  const names = { "%7": "wide", "%8": "reduced", "%12": "half", "%modulus": "limit", b4: "odd" };
  const long = "a remark so long that no line of the graph could hold it beside its code, as it goes on and on: finis";
  const comments = { "%7": "seven", "%8": long, "%12": "twelve", "%modulus": "nonzero" };
  for (const [key, name] of Object.entries(names)) await app.name(key, name);
  for (const [key, comment] of Object.entries(comments)) await app.comment(key, comment);
  await app.answer("g", "power");
  await app.answer("n", "modexp");
  await app.shows("modexp");
  await app.button("Share").click();
  const project = await app.download("Download");
  await app.page.keyboard.press("Escape");
  for (const title of ["C", "IR", "LLVM", "DOT", "JSON", "SVG"]) {
    const text = await app.exported(title);
    for (const note of [...Object.values(names), "modexp", "seven", "finis", "twelve", "nonzero"]) {
      expect(text, `${note} in ${title}`).toContain(note);
    }
    if (title !== "SVG") expect(unvirt("lift", project, "--emit", title.toLowerCase()).trimEnd()).toBe(text.trimEnd());
    if (title === "C") execFileSync("clang-19", ["-xc", "-fsyntax-only", "-Werror", "-"], { input: text });
  }
  expect(JSON.parse(readFileSync(project, "utf8")).unvirtProject).toBe(2);
});

test("a global is renamed in every function that uses it", async ({ app }) => {
  await app.pick(programs());
  await app.liftAt("bump");
  await app.shows("bump");
  await app.name("@total", "score");
  await app.liftAt("peek");
  await app.shows("peek");
  await expect(app.code).toContainText("return score");
});

test("a name that C keeps is refused", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await app.selectValue("%1");
  for (const name of ["asm", "INT32_MAX"]) {
    await app.answer("n", name);
    await expect(app.alert).toContainText("is reserved");
    await page.keyboard.press("Escape");
  }
});

const BROKEN_STORAGE = {
  full: () => {
    IDBObjectStore.prototype.put = () => {
      throw new DOMException("no room", "QuotaExceededError");
    };
  },
  refuses: () => {
    IDBFactory.prototype.open = () => {
      throw new DOMException("denied", "SecurityError");
    };
  },
};

for (const [cause, breakStorage] of Object.entries(BROKEN_STORAGE)) {
  test(`when storage is ${cause === "full" ? cause : "refused"}, the page warns and keeps the notes`, async ({
    app,
    page,
  }) => {
    await page.addInitScript(breakStorage);
    await page.reload();
    await app.pick(exampleFile("loop"));
    await app.shows("power");
    await app.name("%1", "square");
    await expect(app.alert).toContainText(new RegExp(`could not save.*${cause}`));
    await app.button("unvirt").click();
    await app.openExample("A branch", "withdraw");
    await app.button("unvirt").click();
    await app.button(/^power.*only in this tab/).click();
    await expect(app.code).toContainText("square");
  });
}

/** Mulberry32. */
const generator = (seed: number) => (below: number) => {
  seed = (seed + 0x6d2b79f5) | 0;
  let mixed = Math.imul(seed ^ (seed >>> 15), 1 | seed);
  mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
  return ((mixed ^ (mixed >>> 14)) >>> 0) % below;
};

/** A choice is a phi in one lift and a select in another. */
const operationOf = (line: string) => /= (\w+)/.exec(line)?.[1]?.replace("select", "phi") ?? "";

for (const seed of [1, 2]) {
  test(`random notes, lifts, tabs, Back and reloads lose nothing (seed ${seed})`, async ({ app }) => {
    const random = generator(seed);
    await app.openExample("A loop", "power");
    const tabs = [app, await app.newTab(app.page.url())];
    /** Each note that should exist, with the operation that it was made on. */
    const notes = new Map<string, string>();
    for (let step = 0; step < 30; step++) {
      const tab = tabs[random(tabs.length)] ?? app;
      await tab.shows("power");
      await expect.poll(() => tab.listedNotes(), `before step ${step}`).toEqual([...notes.keys()].sort());
      const action = random(8);
      if (action < 4) {
        const lines = tab.line(/^%\w+: i/);
        const line = lines.nth(random(await lines.count()));
        const [key, text] = [(await line.getAttribute("data-key")) ?? "", (await line.textContent()) ?? ""];
        const replaced = (action < 2 ? /^%(name\d+):/ : /; (remark\d+)/).exec(text)?.[1];
        const note = `${action < 2 ? "name" : "remark"}${step}`;
        await (action < 2 ? tab.name(key, note) : tab.comment(key, note));
        notes.delete(replaced ?? "");
        notes.set(note, operationOf(text));
      } else if (action < 6) {
        await tab.liftWith({ "Fixed arguments": ["", "exponent=2", "base=3", "modulus=1001"][random(4)] ?? "" });
      } else if (action === 6) {
        await tab.page.reload();
      } else {
        await tab.page.goBack();
        // The first screen, or the blank page of a new tab.
        if (!tab.page.url().includes("#")) await tab.page.goForward();
      }
    }
    for (const tab of tabs) await tab.page.goto("");
    await app.button(/^power/).click();
    await app.liftWith({ "Fixed arguments": "" });
    await expect.poll(() => app.listedNotes()).toEqual([...notes.keys()].sort());
    for (const [note, operation] of notes) {
      const made = note.startsWith("name") ? new RegExp(`^%${note}:`) : new RegExp(`; ${note}$`);
      for (const text of await app.line(made).allTextContents()) expect(operationOf(text)).toBe(operation);
    }
  });
}
