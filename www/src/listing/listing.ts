// A pane's text as lines that know what they stand for.
//
// Everything that can be selected has a key: its name in the text IR (`%3`, `%a`, `@table`, `b2`), `b2.exit` for
// the end of a block, or the address of an x86 instruction.

import type { Block, LiftResult, NativeBlock, Notes } from "../engine/types";
import { SSA_NAMES } from "./tokens";

export type PaneLanguage = "ir" | "c" | "llvm" | "x86";

/** Part of a line that stands for a value. */
export interface Mark {
  from: number;
  to: number;
  key: string;
}

export interface Line {
  text: string;
  /** What the line defines. */
  key?: string | undefined;
  block?: string | undefined;
  /** Only in C, where a value may be a whole expression. Elsewhere names are looked up in `keys`. */
  marks?: Mark[];
}

export interface Listing {
  language: PaneLanguage;
  lines: Line[];
  /** The key of each name, as it is shown. */
  keys: Map<string, string>;
  /** Only in C: the variable that holds each value. */
  variables?: Map<string, string>;
}

/** Names and comments, without the selection, which changes far more often. */
export type Annotations = Pick<Notes, "names" | "comments">;

export const blockKey = (id: number) => `b${id}`;
export const exitKey = (id: number) => `b${id}.exit`;
export const valueKey = (id: number) => `%${id}`;

export const textOf = (listing: Listing) => listing.lines.map((line) => line.text).join("\n");

/** How the IR spells a key once it is renamed. */
export function shownName(key: string, { names }: Annotations) {
  const name = names[key];
  return name === undefined ? key : (/^[%@]/.exec(key)?.[0] ?? "") + name;
}

function commented(text: string, comment: string | undefined) {
  return comment ? `${text}  ; ${comment}` : text;
}

function renamed(text: string, notes: Annotations) {
  return text.replace(SSA_NAMES, (name) => shownName(name, notes));
}

/** A block's label and then its code, as the graph shows them. */
export function blockLines({ id, instructions, exit }: Block, notes: Annotations): (Line & { origin?: string })[] {
  const block = blockKey(id);
  const line = (key: string, text: string) => {
    return { key, block, text: commented(renamed(text, notes), notes.comments[key]) };
  };
  return [
    line(block, `${block}:`),
    ...instructions.map(({ id, text, origin }) => ({ ...line(valueKey(id), text), origin })),
    { ...line(exitKey(id), exit.text), origin: exit.origin },
  ];
}

/** Where the x86 address starts on a line that leaves room for it. */
const ORIGIN_COLUMN = 36;

/** Comments on parameters and objects, which have no line of their own. */
export function looseComments(result: LiftResult, notes: Annotations) {
  const declared = [...result.parameters, ...result.objects, ...result.callees].map(({ operand }) => operand);
  return declared.filter((key) => notes.comments[key]).map((key) => ({ key, comment: notes.comments[key] }));
}

export function irListing(result: LiftResult, everyKey: Iterable<string>, notes: Annotations): Listing {
  const header = result.header.trimEnd().split("\n");
  const lines: Line[] = header.map((text) => ({ text: renamed(text, notes) }));
  for (const { key, comment } of looseComments(result, notes)) {
    lines.push({ key, text: `; ${shownName(key, notes)}: ${comment}` });
  }
  for (const block of result.blocks) {
    lines.push({ text: "" });
    for (const { origin, ...line } of blockLines(block, notes)) {
      if (origin) line.text = `  ${origin === "0x0" ? line.text : `${line.text.padEnd(ORIGIN_COLUMN)} ; ${origin}`}`;
      lines.push(line);
    }
  }
  return { language: "ir", lines, keys: new Map(Array.from(everyKey, (key) => [shownName(key, notes), key])) };
}

export function nativeLines({ instructions }: NativeBlock, notes: Annotations): Line[] {
  const block = instructions[0]?.[0] ?? "";
  return [
    { block, text: `loc_${block.slice(2)}:` },
    ...instructions.map(([key, text]) => {
      return { key, block, text: commented(`${key.slice(2)}  ${text}`, notes.comments[key]) };
    }),
  ];
}

export function x86Listing(blocks: NativeBlock[], notes: Annotations): Listing {
  const start = (block: NativeBlock) => block.instructions[0]?.[0] ?? "";
  // Shorter hexadecimal numbers are smaller.
  const sorted = blocks.toSorted((a, b) => start(a).length - start(b).length || (start(a) < start(b) ? -1 : 1));
  const lines = sorted.flatMap((block) => [...nativeLines(block, notes), { text: "" }]).slice(0, -1);
  return { language: "x86", lines, keys: new Map() };
}
