// What the page shows. `session.ts` changes the program and the analysis; the rest follows from them.

import { batch, computed, signal } from "@preact/signals";
import { Cancelled, messageOf } from "../engine/remote";
import type {
  Candidate,
  FileSource,
  NamedFunction,
  Options,
  ProgramInfo,
  Progress,
  Source,
  Unpacking,
} from "../engine/types";
import { inPageWords } from "../format";
import { nativeGraph, recoveredGraph } from "../graph/model";
import type { GraphHighlight } from "../graph/view";
import { cListing, NO_ANNOTATIONS, type PaneLanguage, ssaListing, x86Listing } from "../listing/listing";
import { type Analysis, functionKey, isAddress } from "./analysis";
import { notebooks } from "./notebook";
import { notesOn, type Placing, toNotes } from "./notes";
import { fileKey } from "./recent";

export interface OpenProgram {
  source: Source;
  info: ProgramInfo;
  unpacking: Unpacking | null;
  candidates: Candidate[];
  named: NamedFunction[];
  unnamed: string[];
}

export type Dialog =
  | { kind: "paste"; text: string }
  | { kind: "raw"; file: FileSource }
  | { kind: "go" | "rename" | "comment" | "share" | "export" | "help" | "clear" };

export const program = signal<OpenProgram>();
export const analysis = signal<Analysis>();
/** The analysis's notes in their places. It changes with the analysis, and follows a change of notes shortly. */
export const placing = signal<Placing>();
/** Which function of the result is shown. */
export const part = signal(0);
/** What the form of options is filled from. They differ from the analysis's while a lift runs, or after one fails. */
export const requested = signal<Options>({ at: "" });
/** What that form holds now. */
export const typedOptions = signal<Options>({ at: "" });
/** `from` names the pane that was clicked, which must not scroll. */
export const selection = signal<{ key: string; from?: string | undefined }>();
export const busy = signal<{ label: string; progress?: Progress }>();
export const notice = signal<{ text: string; tone: "error" | "plain"; action?: { label: string; run: () => void } }>();
/** A short link that waits for its file. */
export const awaited = signal<ProgramInfo>();

export const dialog = signal<Dialog>();
export const pane = signal<PaneLanguage>("c");
export const dock = signal<"trust" | "notes" | "run" | "console" | "simplify">("trust");
export const showsGraph = signal(true);
export const showsNative = signal(innerWidth >= 1000);

export function report(error: unknown) {
  if (!(error instanceof Cancelled)) notice.value = { text: inPageWords(messageOf(error)), tone: "error" };
}

const notebook = computed(() => program.value && notebooks.value[fileKey(program.value.info.file)]);
export const currentNotes = computed(() => (analysis.value ? notesOn(analysis.value, notebook.value) : []));

/** Names and comments, by the keys of the analysis. */
export const annotations = computed(() => placing.value?.notes ?? NO_ANNOTATIONS);

/** As links and exports hold them. */
export const notes = computed(() => {
  const isCurrent = placing.value?.given.length === currentNotes.value.length;
  const placed = isCurrent && placing.value?.given.every((note, index) => note === currentNotes.value[index]);
  const all = toNotes(currentNotes.value, placed ? placing.value : undefined);
  return { ...all, selection: selection.value?.key ?? null };
});

const derived = <T>(make: (analysis: Analysis, placing: Placing) => T) =>
  computed(() => analysis.value && placing.value && make(analysis.value, placing.value));

/** Each is built when it is first shown. */
export const listings = {
  c: derived((_, { c }) => cListing(c)),
  ir: derived(({ subjects }, placing) => ssaListing("ir", placing, subjects.keys(), part.value)),
  llvm: derived(({ subjects }, placing) => ssaListing("llvm", placing, subjects.keys(), part.value)),
  x86: derived(({ native }, { notes }) => x86Listing(native, notes)),
};

/** The interpreter is laid out again only when a comment on it changes. */
const nativeComments = computed(() => {
  return JSON.stringify(Object.entries(annotations.value.comments).filter(([key]) => isAddress(key)));
});

export const graphs = {
  recovered: derived(({ functions }) => {
    const [shown, ir] = [functions[part.value], listings.ir.value];
    return shown && ir && recoveredGraph(shown, part.value, ir);
  }),
  native: computed(() => {
    const comments = Object.fromEntries(JSON.parse(nativeComments.value));
    return analysis.value && nativeGraph(analysis.value.native, { names: {}, comments });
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

/** Where Esc leads back to. */
export const trail: string[] = [];

/** Selecting another function of the result, or something in it, shows that function. */
export function select(key: string | undefined, from?: string) {
  const wanted = analysis.value?.subjects.get(key ?? "")?.part ?? part.value;
  const left = analysis.value?.functions[part.value];
  const isWalk = wanted !== part.value && key?.startsWith("@");
  if (isWalk && left && from !== undefined) trail.push(functionKey(left));
  batch(() => {
    selection.value = key === undefined ? undefined : { key, from: isWalk ? undefined : from };
    part.value = wanted;
  });
}

export function jumpTo(key: string) {
  if (selection.value && selection.value.key !== key) trail.push(selection.value.key);
  select(key);
}
