import { expect } from "@playwright/test";
import { asFile, exampleFile, programs } from "./programs";
import { test } from "./workbench";

const EXAMPLES = [
  { title: "A branch", name: "withdraw", hasLoop: false },
  { title: "A loop", name: "power", hasLoop: true },
  { title: "A nested VM", name: "gcd", hasLoop: true },
  { title: "A flattened function", name: "parse_number", hasLoop: true },
  { title: "MBA", name: "mix", hasLoop: false },
];

test("each example opens in one click", async ({ app }) => {
  for (const { title, name, hasLoop } of EXAMPLES) {
    await app.openExample(title, name);
    await expect(app.summary).toContainText("Complete");
    await expect(app.summary).toContainText("Check passed");
    expect(await app.graph("Recovered").locator(".edge.loop").count()).toBeGreaterThanOrEqual(Number(hasLoop));
    if (!hasLoop) await expect(app.graph("Recovered").locator(".edge.loop")).toHaveCount(0);
    await app.button("unvirt").click();
  }
});

test("a file lists the protected functions first, and lifts the top one", async ({ app, page }) => {
  await app.pick(programs());
  const listed = page.getByRole("region", { name: "Functions" }).getByRole("button");
  await expect(listed.first()).toHaveAttribute("aria-current", "true");
  await expect(listed.first()).toContainText(/packed|scratchy/);
  await listed.filter({ hasText: "choose" }).click();
  await app.shows("choose");
});

test("an address is understood as debuggers write it", async ({ app, page }) => {
  await app.pick(programs());
  const row = page.getByRole("listitem").filter({ hasText: "choose" });
  const digits = await row.locator("code.muted").innerText();
  for (const typed of [`0x${digits}`, `${digits.toUpperCase()}h`, `00000000\`${digits.padStart(8, "0")}`, " choose "]) {
    await app.liftAt("stuck");
    await app.shows("stuck");
    await app.liftAt(typed);
    await app.shows("choose");
  }
});

test("the signature, types and fixed arguments can be set", async ({ app, page }) => {
  await app.openExample("A branch", "withdraw");
  await page.getByLabel("Types").fill("struct account { uint32_t cents; };");
  await page.getByLabel("Signature").fill("uint32_t withdraw(struct account *account, uint32_t amount);");
  await page.getByLabel("Fixed arguments").fill("amount = 7");
  await app.button("Lift").click();
  await expect(app.code).toContainText("account->cents");
  await expect(app.code).toContainText(/\b7\b/);
});

test("bytes are pasted in any notation", async ({ app }) => {
  const notations = [
    "48 89 f8 48 01 f0 c3",
    "4889F84801F0C3\r\n",
    String.raw`"\x48\x89\xf8\x48\x01\xf0\xc3"`,
    "unsigned char f[] = { 0x48, 0x89, 0xf8, 0x48, 0x01, 0xf0, 0xc3 };",
    "00000000: 4889 f848 01f0 c3                        H..H...",
    "00000000  48 89 f8 48 01 f0 c3                              |H..H...|\n00000007",
    "SIn4SAHwww==",
  ];
  for (const text of notations) {
    await app.send("paste", text);
    await expect(app.dialog).toContainText("48 89 f8 48 01 f0 c3");
    await app.dialog.getByRole("button", { name: "Lift" }).click();
    await app.shows("sub_401000");
    await expect(app.blocks).toContainText(/add %a\d, %a\d/);
    await app.button("unvirt").click();
  }
});

test("a whole file is dropped, pasted, or pasted as base64", async ({ app }) => {
  await app.send("drop", exampleFile("loop"));
  await app.shows("power");
  await app.send("paste", exampleFile("nested"));
  await app.shows("gcd");
  await app.send("paste", exampleFile("branch").buffer.toString("base64"));
  await expect(app.dialog).toContainText("ELF file, 64-bit");
  await app.dialog.getByRole("button", { name: "Lift" }).click();
  await app.shows("withdraw");
});

test("a file with no header opens as raw code", async ({ app, page }) => {
  // mov eax, [esp+4]; inc eax; ret
  await app.pick(asFile("dump", Buffer.from("8b44240440c3", "hex")));
  await expect(app.alert).toContainText("Unknown file format");
  await app.button("Open as raw code").click();
  await page.getByLabel("Mode").selectOption("32");
  await page.getByLabel("Base address").fill("10000h");
  await page.keyboard.press("Enter");
  await app.shows("sub_10000");
  await expect(app.blocks).toContainText("i32 = add %a0, 1");
});
