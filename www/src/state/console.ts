// The whole program, running in a worker of its own.

import { effect, signal } from "@preact/signals";
import { sideEngine } from "../engine/engine";
import { Cancelled, messageOf } from "../engine/remote";
import type { ProcessState, Stretch } from "../engine/types";
import { program } from "./store";

/** Output is shown after each stretch of this many instructions. */
const STRETCH = 2 ** 21;
/** Of a program that prints more, only the end is shown. */
const MOST_CHARACTERS = 200_000;

export interface Piece {
  from: "output" | "error" | "input";
  text: string;
}

export interface Session {
  argv: string[];
  pieces: Piece[];
  state: ProcessState | { kind: "stopped" };
  missingFiles: string[];
  steps: number;
}

export const session = signal<Session>();

const runner = sideEngine();
let decoders = { output: new TextDecoder(), error: new TextDecoder() };

function appended(pieces: Piece[], more: Piece[]) {
  const all: Piece[] = [];
  for (const { from, text } of [...pieces, ...more]) {
    const last = all.at(-1);
    if (last?.from === from) last.text += text;
    else all.push({ from, text });
  }
  let room = MOST_CHARACTERS;
  return all.reduceRight<Piece[]>((kept, { from, text }) => {
    if (room > 0) kept.unshift({ from, text: text.slice(-room) });
    room -= text.length;
    return kept;
  }, []);
}

function change(changes: Partial<Session>, more: Piece[] = []) {
  if (session.value) session.value = { ...session.value, ...changes, pieces: appended(session.value.pieces, more) };
}

function show({ output, ...rest }: Stretch) {
  const pieces = output.map(({ isError, bytes }): Piece => {
    const from = isError ? "error" : "output";
    return { from, text: decoders[from].decode(new Uint8Array(bytes), { stream: true }).replaceAll("\r", "") };
  });
  change(rest, pieces);
}

async function runOn(first: () => Promise<unknown>) {
  change({ state: { kind: "running" } });
  try {
    await first();
    while (session.value?.state.kind === "running") show(await runner.call("resume", STRETCH));
  } catch (error) {
    if (!(error instanceof Cancelled)) change({ state: { kind: "failed", cause: messageOf(error) } });
  }
}

export async function startProgram(argv: string[]) {
  runner.reset(program.value?.source);
  decoders = { output: new TextDecoder(), error: new TextDecoder() };
  session.value = { argv, pieces: [], state: { kind: "running" }, missingFiles: [], steps: 0 };
  await runOn(() => runner.call("startProgram", argv));
}

/** No bytes end the input. */
export async function giveInput(bytes: Uint8Array) {
  change({}, [{ from: "input", text: new TextDecoder().decode(bytes) }]);
  await runOn(() => runner.call("giveInput", bytes));
}

/** Runs the program on an answer, which is the argument `?` if there is one, and else all of its input. */
export async function runOnAnswer(argv: string[], answer: Uint8Array) {
  await startProgram(argv.map((word) => (word === "?" ? new TextDecoder().decode(answer) : word)));
  for (const bytes of [...(argv.includes("?") ? [] : [answer]), new Uint8Array()]) {
    if (session.value?.state.kind === "wantsInput") await giveInput(bytes);
  }
}

export function stopProgram() {
  runner.cancel();
  change({ state: { kind: "stopped" } });
}

let shownFile: string | undefined;
effect(() => {
  const file = program.value?.info.file.sha256;
  if (file === shownFile) return;
  shownFile = file;
  runner.reset(undefined);
  session.value = undefined;
});
