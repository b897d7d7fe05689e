// One finished lift, with an index of everything in it that can be selected.

import type { Hex, Options } from "../engine/types";
import type { EngineMethods } from "../engine/worker";
import { blockKey, exitKey, valueKey } from "../listing/listing";

export interface Subject {
  kind: "value" | "effect" | "declared" | "block";
  block?: string;
  origin?: Hex;
  /** What stays the same about it when the function is lifted with other options. */
  likeness: string;
}

export type Analysis = ReturnType<EngineMethods["lift"]> & {
  options: Options;
  /** Of the IR, by key, in the order of its text. */
  subjects: Map<string, Subject>;
  operations: number;
};

export function toAnalysis(lifted: ReturnType<EngineMethods["lift"]>, options: Options): Analysis {
  const { parameters, objects, callees, blocks } = lifted.result;
  const subjects = new Map<string, Subject>();
  const seen = new Map<string, number>();
  const add = (key: string, subject: Subject) => {
    const earlier = seen.get(subject.likeness) ?? 0;
    seen.set(subject.likeness, earlier + 1);
    subjects.set(key, { ...subject, likeness: `${subject.likeness} ${earlier}` });
  };
  for (const { operand } of parameters) add(operand, { kind: "declared", likeness: "parameter" });
  for (const { operand } of [...objects, ...callees]) add(operand, { kind: "declared", likeness: operand });
  for (const { id, instructions, exit } of blocks) {
    const block = blockKey(id);
    add(block, { kind: "block", block, likeness: `block ${exit.op} ${exit.origin}` });
    for (const { id, op, origin, text } of instructions) {
      add(valueKey(id), {
        kind: text.startsWith("%") ? "value" : "effect",
        block,
        origin,
        likeness: `${op} ${origin}`,
      });
    }
    add(exitKey(id), { kind: "effect", block, origin: exit.origin, likeness: `${exit.op} ${exit.origin}` });
  }
  const operations = blocks.reduce((sum, block) => sum + block.instructions.length + 1, 0);
  return { ...lifted, options, subjects, operations };
}

export const isAddress = (key: string) => /^0x[0-9a-f]+$/.test(key);

/** The x86 instruction at an address, if lifting went through it. */
export function instructionAt({ native }: Analysis, address: string | undefined) {
  for (const block of native) for (const [at, text] of block.instructions) if (at === address) return text;
  return undefined;
}
