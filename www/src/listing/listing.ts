// A pane's text as lines that know what they stand for. The library writes the C, IR and LLVM, notes included.
//
// Everything that can be selected has a key: its name in the text IR (`%3`, `%a`, `@table`, `b2`), `b2.exit` for
// the end of a block, or the address of an x86 instruction. In a result's second function they are `1:%3` and so on.

import type { Annotated, AnnotatedText, Line, NativeBlock, Notes } from "../engine/types";

export type { Line, Mark } from "../engine/types";

export type PaneLanguage = "ir" | "c" | "llvm" | "x86";

export interface Listing {
  language: PaneLanguage;
  lines: Line[];
  /** The key of each name, as it is shown. In C, lines have marks instead. */
  keys: Map<string, string>;
  /** Only in C: the variable that holds each value. */
  variables?: Map<string, string>;
}

/** Names and comments, without the selection, which changes far more often. */
export type Annotations = Pick<Notes, "names" | "comments">;

export const NO_ANNOTATIONS: Annotations = { names: {}, comments: {} };

export const keyIn = (part: number, name: string) => (part === 0 ? name : `${part}:${name}`);
export const blockKey = (part: number, id: number) => keyIn(part, `b${id}`);
export const exitKey = (part: number, id: number) => keyIn(part, `b${id}.exit`);
export const valueKey = (part: number, id: number) => keyIn(part, `%${id}`);
export const localName = (key: string) => key.replace(/^\d+:/, "");

export const textOf = (listing: Listing) => listing.lines.map((line) => line.text).join("\n");

/** How the IR spells a key once it is renamed. */
export function shownName(key: string, { names }: Annotations) {
  const name = names[key];
  return name === undefined ? localName(key) : (/^[%@]/.exec(localName(key))?.[0] ?? "") + name;
}

export function cListing({ lines, variables }: AnnotatedText): Listing {
  const marked = lines.map((line) => ({ marks: [], ...line }));
  return { language: "c", lines: marked, keys: new Map(), variables: new Map(Object.entries(variables)) };
}

/** One function of the result, and what belongs to none. */
export function ssaListing(
  language: "ir" | "llvm",
  texts: Annotated,
  everyKey: Iterable<string>,
  part: number,
): Listing {
  const keys = new Map<string, string>();
  for (const key of everyKey) {
    if (key !== keyIn(part, localName(key)) && !key.startsWith("@")) continue;
    const name = shownName(key, texts.notes);
    // LLVM writes `%3` as `%v3`, and a label with a sigil wherever it is used.
    keys.set(language === "llvm" ? name.replace(/^%(?=\d)/, "%v") : name, key);
    if (language === "llvm" && /^\w/.test(name)) keys.set(`%${name}`, key);
  }
  return { language, keys, lines: texts[language].lines.filter((line) => (line.part ?? part) === part) };
}

export function nativeLines({ instructions }: NativeBlock, { comments }: Annotations): Line[] {
  const block = instructions[0]?.[0] ?? "";
  return [
    { block, text: `loc_${block.slice(2)}:` },
    ...instructions.map(([key, text]) => {
      return { key, block, text: `${key.slice(2)}  ${text}${comments[key] ? `  ; ${comments[key]}` : ""}` };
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
