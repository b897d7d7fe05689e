// What the page shows must be what it has, and what the user typed must stay.

import { expect } from "@playwright/test";
import { exampleFile, programs } from "./programs";
import { test } from "./workbench";

const GDB = `Dump of assembler code for function g:
   0x08049000 <+0>:\t8b 44 24 04\tmov    0x4(%esp),%eax
   0x08049004 <+4>:\t40\tinc    %eax
   0x08049005 <+5>:\tc3\tret
End of assembler dump.`;

test("a listing gives its bytes, address and mode", async ({ app, page }) => {
  const texts = [
    GDB,
    "08049000 <g>:\n 8049000:   8b 44 24 04   mov    0x4(%esp),%eax\n 8049004:   40   inc    %eax\n 8049005:   c3   ret",
    "0:000> u g\n08049000 8b442404        mov     eax,dword ptr [esp+4]\n08049004 40   inc eax\n08049005 c3   ret",
    ".text:08049000 db 8Bh, 44h, 24h, 4, 40h, 0C3h",
  ];
  for (const text of texts) {
    await app.send("paste", text);
    await expect(app.dialog).toContainText(/^.*6 bytes.*8b 44 24 04 40 c3/s);
    await expect(page.getByLabel("Mode")).toHaveValue("32");
    await app.dialog.getByRole("button", { name: "Lift" }).click();
    await app.shows("sub_8049000");
    await expect(app.blocks).toContainText("i32 = add %a0, 1");
    await app.button("unvirt").click();
  }
});

test("choosing the mode first leaves a dump its address", async ({ app, page }) => {
  await app.button("Paste bytes").click();
  await page.getByLabel("Mode").selectOption("32");
  await app.dialog.getByRole("textbox").first().fill("00007000: c3  .");
  await expect(page.getByLabel("Base address")).toHaveValue("0x7000");
  await expect(page.getByLabel("Mode")).toHaveValue("32");
});

test("a pasted file that cannot be loaded is not lifted as code", async ({ app }) => {
  const arm = exampleFile("branch").buffer;
  arm.writeUInt16LE(183, 18);
  for (const [bytes, message] of [
    [arm, /Unsupported architecture/],
    [exampleFile("branch").buffer.subarray(0, 100), /truncated/],
  ] as const) {
    await app.send("paste", bytes.toString("base64"));
    await app.dialog.getByRole("button", { name: "Lift" }).click();
    await expect(app.alert).toContainText(message);
    await app.page.keyboard.press("Escape");
  }
});

test("an added constant leads to its x86 addition", async ({ app }) => {
  await app.openExample("A flattened function", "parse_number");
  await app.selectValue(await app.keyOf(/= add %\d+, 1$/));
  await expect(app.selection).toContainText(/from 0x[0-9a-f]+ (add|inc)/);
});

test("a compound assignment lights", async ({ app }) => {
  await app.openExample("A loop", "power");
  await app.selectValue(await app.keyOf(/= lshr/));
  await expect(app.code.locator(".cm-line", { has: app.page.locator(".definition, .use") })).toHaveText(
    /exponent >>= 1/,
  );
});

test("after a cancelled choice, Lift lifts the function on screen", async ({ app }) => {
  await app.pick(programs());
  await app.liftAt("choose");
  await app.shows("choose");
  await app.freeze("lift");
  await app.liftAt("stuck");
  await expect(app.page.getByText(/^Lifting 0x/)).toBeVisible();
  await app.button("Cancel").click();
  await app.liftWith({ "Fixed arguments": "a0=1" });
  await app.shows("choose");
});

test("a header belongs to the file", async ({ app, page }) => {
  await app.pick(programs());
  await app.liftAt("bump");
  await app.shows("bump");
  await app.liftAt("peek");
  await app.shows("peek");
  await app.liftWith({ Types: "int bump(int amount);" });
  await app.liftAt("bump");
  await expect(app.code).toContainText("int amount");
  await expect(page.getByLabel("Types")).toHaveValue("int bump(int amount);");
});

test("advice keeps a signature that was only typed", async ({ app, page }) => {
  await app.pick(programs());
  await app.liftAt("packed");
  await app.shows("packed");
  await app.button("Lift without it").click();
  await expect(app.summary).toContainText("Still an interpreter");
  await page.getByLabel("Signature").fill("int packed(int seed)");
  await app.button("Run start-up first").click();
  await expect(app.code).toContainText("int seed");
  await expect(page.getByLabel("Signature")).toHaveValue("int packed(int seed)");
});

test("Run shows a fixed argument, and no old answer", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await app.tab("Run").click();
  const [base, result] = [page.getByRole("textbox", { name: /^base/ }), page.getByRole("row", { name: /^Result/ })];
  for (const [name, value] of Object.entries({ base: "9", exponent: "3", modulus: "1000" })) {
    await page.getByRole("textbox", { name }).fill(value);
  }
  await app.button("Run").click();
  await expect(result).toContainText("729");
  await base.fill("5");
  await expect(result).toBeHidden();
  await app.liftWith({ "Fixed arguments": "base=2" });
  await expect(base).toHaveValue("2");
  await app.button("Run").click();
  await expect(result).toContainText("0x8");
});

test("Run shows signed results and changed globals, and can be cancelled", async ({ app, page }) => {
  await app.pick(programs());
  await app.liftAt("bump");
  await app.shows("bump");
  await app.liftWith({ Signature: "int bump(int by)" });
  await app.tab("Run").click();
  await page.getByRole("textbox", { name: "by", exact: true }).fill("-2");
  await app.freeze("run");
  await app.button("Run").click();
  await expect(page.getByText("Running")).toBeVisible();
  await app.button("Cancel").click();
  await app.button("Run").click();
  await expect(page.getByRole("row", { name: /^Result/ }).getByRole("cell")).toHaveText([/^-2/, /^-2/]);
  await expect(page.getByRole("row", { name: /^total/ }).getByRole("cell")).toHaveText(["fe ff ff ff", "fe ff ff ff"]);
});

test("Simplify shows that it is busy, and no old answer", async ({ app, page }) => {
  await app.openExample("MBA", "mix");
  await app.tab("Simplify").click();
  const [field, answer] = [page.getByLabel("Expressions"), page.getByLabel("Simplified")];
  await field.fill("x ^ x");
  await expect(answer).toHaveText("0");
  await app.freeze("simplify", "tool");
  await field.fill("x & x");
  await expect(page.getByText("Simplifying")).toBeVisible();
  await expect(answer).toBeEmpty();
  await app.button("Cancel").click();
  await field.fill("y | y");
  await expect(answer).toHaveText("y");
});

test("while a file opens, Esc keeps the old work and a paste takes over", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  for (const method of ["open", "lift"]) {
    await app.freeze(method);
    await app.pick(exampleFile("branch"));
    await expect(page.getByText(method === "open" ? "Opening branch" : /^Lifting 0x/)).toBeVisible();
    await page.keyboard.press("Escape");
    await app.shows("power");
    await app.name("%1", `after_${method}`);
  }
  await app.freeze("lift");
  await app.pick(exampleFile("branch"));
  await expect(page.getByText(/^Lifting 0x/)).toBeVisible();
  await app.send("paste", "48 89 f8 c3");
  await expect(app.dialog).toContainText("4 bytes");
  await app.dialog.getByRole("button", { name: "Lift" }).click();
  await app.shows("sub_401000");
});

test("a function chosen while a new file lifts is one of that file", async ({ app }) => {
  await app.openExample("A branch", "withdraw");
  await app.freeze("lift");
  await app.pick(programs());
  await app.liftAt("stuck");
  await app.shows("stuck");
});

test("messages name the page's fields", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await page.getByLabel("Private memory").fill(".nowhere");
  await app.button("Lift").click();
  await expect(app.alert).toContainText("Bad “Private memory”");
  await page.getByLabel("Private memory").fill("");
  await page.getByText("More options").click();
  await page.getByLabel("Instructions", { exact: true }).fill("30");
  await app.button("Lift").click();
  await expect(page.getByRole("region", { name: "Tools" })).toContainText("“Limits: Instructions”");
});

test("a double click on a block's text zooms", async ({ app }) => {
  await app.openExample("A loop", "power");
  const world = app.graph("Recovered").locator(".world");
  for (let presses = 0; presses < 2; presses++)
    await app.graph("Recovered").getByRole("button", { name: "Zoom out" }).click();
  await expect(world).not.toHaveAttribute("transform", /scale\(1\)/);
  const box = await app.graph("Recovered").locator('tspan[data-key="%6"]').first().boundingBox();
  await app.page.mouse.dblclick((box?.x ?? 0) + 2, (box?.y ?? 0) + 2);
  await expect(world).toHaveAttribute("transform", /scale\(1\)/);
});

test("long case labels do not collide", async ({ app }) => {
  await app.pick(programs());
  await app.liftAt("classify");
  await app.shows("classify");
  const labels = app.graph("Recovered").locator(".edge.switch text");
  await expect(labels.filter({ hasText: /.{18}/ }).nth(1)).toBeAttached();
  const boxes = await labels.evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON() as DOMRect));
  const touch = (a: DOMRect, b: DOMRect) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  expect(boxes.filter((a) => boxes.some((b) => a !== b && touch(a, b)))).toEqual([]);
});

test("G takes the names that the panes show, and Ctrl F works from the graph", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  for (const [typed, selected] of Object.entries({
    result: /^%3 /,
    "%v7": /^%7 /,
    "%b2": /^b2$/,
    modulus: /^%modulus$/,
  })) {
    await app.answer("g", typed);
    await expect(app.selection).toHaveText(selected);
  }
  await app.selectValue("%0");
  await page.keyboard.press("Control+f");
  await expect(page.getByPlaceholder("Find")).toBeFocused();
});

test("a link survives punctuation and percent-encoding", async ({ app, page, stranger }) => {
  await app.openExample("A loop", "power");
  const link = page.url();
  const escaped = link.replace(/#2\.(.*)/, (_, payload: string) => `#2%2E${payload.replaceAll("_", "%5F")}`);
  for (const address of [`${link}!?`, `${link}%22%29;`, escaped]) await (await stranger(address)).shows("power");
});

test("a verdict on thin evidence is not green", async ({ app, page }) => {
  await app.openExample("A loop", "power");
  await expect(app.button(/^Check passed/)).toHaveClass(/good/);
  await app.pick(programs());
  await app.liftAt("guarded");
  await app.shows("guarded");
  await expect(app.button(/^Check passed/)).toHaveClass(/warn/);
  await expect(page.getByRole("region", { name: "Tools" })).toContainText("thin evidence");
});
