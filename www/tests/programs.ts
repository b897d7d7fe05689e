import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

const TARGET = ["--target=x86_64-linux-gnu", "-O1", "-ffreestanding", "-nostdlib", "-static", "-fuse-ld=lld"];

export const here = (...path: string[]) => join(import.meta.dirname, ...path);

export const asFile = (name: string, contents: Uint8Array | string) => {
  return { name, mimeType: "application/octet-stream", buffer: Buffer.from(contents) };
};

export const exampleFile = (id: string) => asFile(`${id}.bin`, readFileSync(here("../examples", `${id}.bin`)));

/** `programs.c` as an ELF file. */
export const programs = (...flags: string[]) =>
  asFile("programs.bin", execFileSync("clang-19", [...TARGET, ...flags, here("programs.c"), "-o", "-"]));

/** A C file, linked with the C library. */
export const wholeProgram = (name = "whole") =>
  asFile(name, execFileSync("clang-19", ["-O1", "-fuse-ld=lld", here(`${name}.c`), "-o", "-"]));

/** What the native command prints. */
export const unvirt = (...words: string[]) =>
  execFileSync(process.env.UNVIRT ?? "unvirt", words, { encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 30 });

/** `packed.c`, with its code hidden as a packer would hide it. */
export function packedProgram() {
  const file = execFileSync("clang-19", [...TARGET, "-Wl,-N", here("packed.c"), "-o", "-"]);
  const [start, end] = [file.indexOf("<hidden>") + "<hidden>".length, file.indexOf("</hidden>")];
  for (let at = start; at < end; at++) file.writeUInt8(file.readUInt8(at) ^ 0x5a, at);
  return asFile("packed", file);
}
