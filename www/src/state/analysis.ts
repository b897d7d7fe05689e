// One finished lift, with an index of everything in it that can be selected.

import type { Hex, Options, RecoveredFunction } from "../engine/types";
import type { EngineMethods } from "../engine/worker";
import { blockKey, exitKey, keyIn, valueKey } from "../listing/listing";

export interface Subject {
  /** An effect has no name, and what another module defines keeps its own. */
  kind: "value" | "effect" | "declared" | "foreign" | "block";
  /** The index of the function that it belongs to, or that it is. */
  part?: number;
  block?: string;
  origin?: Hex;
}

export type Analysis = ReturnType<EngineMethods["lift"]> & {
  options: Options;
  functions: RecoveredFunction[];
  /** Of the IR, by key, in the order of its text. */
  subjects: Map<string, Subject>;
  operations: number;
};

export const functionKey = ({ signature }: RecoveredFunction) =>
  /@(?:"(?:[^"\\]|\\.)*"|[^(]+)/.exec(signature)?.[0] ?? "";

export function toAnalysis(lifted: ReturnType<EngineMethods["lift"]>, options: Options): Analysis {
  const functions = [lifted.result, ...(lifted.result.functions ?? [])];
  const subjects = new Map<string, Subject>(functions.map((it, part) => [functionKey(it), { kind: "declared", part }]));
  let operations = 0;
  functions.forEach(({ parameters, objects, callees, blocks }, part) => {
    for (const { operand } of parameters) subjects.set(keyIn(part, operand), { kind: "declared", part });
    for (const { operand, kind } of [...objects, ...callees]) {
      const isForeign = ["external", "import", "indirect", "intrinsic"].includes(kind);
      if (kind === "local") subjects.set(keyIn(part, operand), { kind: "declared", part });
      else if (!subjects.has(operand)) subjects.set(operand, { kind: isForeign ? "foreign" : "declared" });
    }
    for (const { id, instructions, exit } of blocks) {
      const block = blockKey(part, id);
      subjects.set(block, { kind: "block", part, block });
      for (const { id, origin, text } of instructions) {
        subjects.set(valueKey(part, id), { kind: text.startsWith("%") ? "value" : "effect", part, block, origin });
      }
      subjects.set(exitKey(part, id), { kind: "effect", part, block, origin: exit.origin });
      operations += instructions.length + 1;
    }
  });
  return { ...lifted, options, functions, subjects, operations };
}

export const isAddress = (key: string) => /^0x[0-9a-f]+$/.test(key);

/** The x86 instruction at an address, if lifting went through it. */
export function instructionAt({ native }: Analysis, address: string | undefined) {
  for (const block of native) for (const [at, text] of block.instructions) if (at === address) return text;
  return undefined;
}
