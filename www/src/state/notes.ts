// Between the notebook and the library, which finds each note's place and writes it into the texts.

import type { Anchor, Annotated, NoteKind, Notes } from "../engine/types";
import { type Analysis, isAddress } from "./analysis";
import { idOf, type Note, type Notebook } from "./notebook";

export const LONGEST_COMMENT = 500;

/** What the library made of some notes. */
export interface Placing extends Annotated {
  given: Note[];
}

const FIELDS = { name: "names", comment: "comments" } as const;

/** The library gives a contested place to the first key, so these sort as they count. */
const spareKey = (index: number) => `?${String(index).padStart(5, "0")}`;

const printsOf = new WeakMap<Analysis, Set<string>>();

function fitsSomething(analysis: Analysis, { prints }: Anchor) {
  const known = printsOf.get(analysis) ?? new Set(Object.values(analysis.anchors).flatMap((it) => it.prints));
  printsOf.set(analysis, known);
  return prints.some((print) => known.has(print));
}

/** Those of this function, and those from others on what it shares with them, newest first. */
export const notesOn = (analysis: Analysis, notebook: Notebook = {}) =>
  Object.values(notebook)
    .filter((it) => !it.isRemoved && (it.address === analysis.result.address || fitsSomething(analysis, it.anchor)))
    .sort((a, b) => b.time - a.time || (idOf(a) < idOf(b) ? -1 : 1));

/** The key that a note stands on, unless it is unplaced. */
export function placeOf({ places, unplaced }: Placing, index: number) {
  return unplaced.some(({ key }) => key === spareKey(index)) ? undefined : places[spareKey(index)];
}

export const causeOf = ({ unplaced }: Placing, index: number) =>
  unplaced.find(({ key }) => key === spareKey(index))?.cause;

/** As links hold them. With a placing, a note has the key of its place, unless another anchor has taken that. */
export function toNotes(given: Note[], placing?: Placing): Required<Notes> {
  const notes: Required<Notes> = { names: {}, comments: {}, anchors: {}, selection: null };
  given.forEach(({ kind, text, anchor }, index) => {
    const place = placing && placeOf(placing, index);
    const isFree = place !== undefined && (notes.anchors[place] ?? anchor).prints[0] === anchor.prints[0];
    const key = isFree ? place : spareKey(index);
    notes[FIELDS[kind]][key] = text;
    notes.anchors[key] = anchor;
  });
  return notes;
}

function anchorOf({ anchors }: Analysis, key: string): Anchor {
  return (Object.hasOwn(anchors, key) && anchors[key]) || { line: key, prints: isAddress(key) ? [key] : [] };
}

export const newNote = (analysis: Analysis, kind: NoteKind, key: string, text: string): Note => {
  return { address: analysis.result.address, kind, text, anchor: anchorOf(analysis, key), time: Date.now() };
};

/** Those of a link or a project file, which has just been lifted with its own options. */
export function arrivals(analysis: Analysis, notes: Notes): Note[] {
  const anchors = new Map(Object.entries(notes.anchors ?? {}));
  return (["name", "comment"] as const).flatMap((kind) =>
    Object.entries(notes[FIELDS[kind]]).map(([key, text]) => {
      const note = newNote(analysis, kind, key, text);
      const anchor = anchors.get(key) ?? { ...note.anchor, byNumber: /^[%b]\d/.test(key) };
      return { ...note, anchor, time: note.time - Number(key.startsWith("?")) };
    }),
  );
}

/** The notes of one kind that a key shows. */
export function notesAt(analysis: Analysis, placing: Placing, current: Note[], kind: NoteKind, key: string) {
  const shown = new Set(placing.given.filter((_, index) => placeOf(placing, index) === key).map(idOf));
  const known = new Set(placing.given.map(idOf));
  const [print] = anchorOf(analysis, key).prints;
  // The library may not have seen the newest yet.
  const isThere = (note: Note) => shown.has(idOf(note)) || (!known.has(idOf(note)) && note.anchor.prints[0] === print);
  return current.filter((note) => note.kind === kind && isThere(note));
}
