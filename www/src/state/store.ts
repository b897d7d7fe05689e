// What the page shows. `session.ts` changes the program and the analysis; the rest follows from them.

import { computed, signal } from "@preact/signals";
import type {
  Candidate,
  FileSource,
  NamedFunction,
  Notes,
  Options,
  ProgramInfo,
  Progress,
  Source,
} from "../engine/types";
import { nativeGraph, recoveredGraph } from "../graph/model";
import type { GraphHighlight } from "../graph/view";
import { cListing } from "../listing/c";
import { irListing, type PaneLanguage, shownName, x86Listing } from "../listing/listing";
import { llvmListing } from "../listing/llvm";
import { type Analysis, isAddress } from "./analysis";
import { NO_ANNOTATIONS } from "./annotations";

export interface OpenProgram {
  source: Source;
  info: ProgramInfo;
  candidates: Candidate[];
  named: NamedFunction[];
}

export type Dialog =
  | { kind: "paste"; text: string }
  | { kind: "raw"; file: FileSource }
  | { kind: "go" | "rename" | "comment" | "share" | "export" | "help" };

export const program = signal<OpenProgram>();
export const analysis = signal<Analysis>();
/** The options last asked for. They differ from the analysis's while a lift runs, or after one fails. */
export const requested = signal<Options>({ at: "" });
export const annotations = signal(NO_ANNOTATIONS);
/** `from` names the pane that was clicked, which must not scroll. */
export const selection = signal<{ key: string; from?: string | undefined }>();
export const busy = signal<{ label: string; progress?: Progress }>();
export const notice = signal<{ text: string; tone: "error" | "plain"; action?: { label: string; run: () => void } }>();
/** A short link that waits for its file. */
export const awaited = signal<ProgramInfo>();

export const dialog = signal<Dialog>();
export const pane = signal<PaneLanguage>("c");
export const dock = signal<"trust" | "run" | "simplify">("trust");
export const showsGraph = signal(true);
export const showsNative = signal(innerWidth >= 1000);

export const notes = computed((): Notes => ({ ...annotations.value, selection: selection.value?.key ?? null }));

const derived = <T>(make: (analysis: Analysis) => T) => computed(() => analysis.value && make(analysis.value));

/** Each is built when it is first shown. */
export const listings = {
  c: derived(({ c, result }) => cListing(c, result, annotations.value)),
  ir: derived(({ result, subjects }) => irListing(result, subjects.keys(), annotations.value)),
  llvm: derived(({ llvm, subjects }) => llvmListing(llvm, subjects, annotations.value)),
  x86: derived(({ native }) => x86Listing(native, annotations.value)),
};

/** The interpreter is laid out again only when a comment on it changes. */
const nativeComments = computed(() => {
  return JSON.stringify(Object.entries(annotations.value.comments).filter(([key]) => isAddress(key)));
});

export const graphs = {
  recovered: derived(({ result, subjects }) => {
    const keys = new Map(Array.from(subjects.keys(), (key) => [shownName(key, annotations.value), key]));
    return recoveredGraph(result, { language: "ir", keys }, annotations.value);
  }),
  native: derived(({ native }) => {
    return nativeGraph(native, { names: {}, comments: Object.fromEntries(JSON.parse(nativeComments.value)) });
  }),
};

/** A value lights the x86 that made it, and an x86 instruction every value that it made. */
export const highlight = computed((): GraphHighlight => {
  const [key, subjects] = [selection.value?.key, analysis.value?.subjects];
  if (key === undefined || !subjects) return { key: undefined, block: undefined, lines: new Set() };
  const { block, origin } = subjects.get(key) ?? {};
  const made = isAddress(key) ? [...subjects].filter(([, it]) => it.origin === key).map(([key]) => key) : [];
  return { key, block, lines: new Set([key, ...made, ...(origin === undefined ? [] : [origin])]) };
});

export function select(key: string | undefined, from?: string) {
  selection.value = key === undefined ? undefined : { key, from };
}

/** Where Esc leads back to. */
export const trail: string[] = [];

export function jumpTo(key: string) {
  if (selection.value && selection.value.key !== key) trail.push(selection.value.key);
  select(key);
}
