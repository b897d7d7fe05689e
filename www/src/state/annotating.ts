// Making and removing notes, and keeping the texts in step with them.

import { effect } from "@preact/signals";
import { engine } from "../engine/engine";
import type { NoteKind, Notes } from "../engine/types";
import type { Analysis } from "./analysis";
import { changeNotes, idOf, loadNotebook, type Note, notebooks } from "./notebook";
import { arrivals, causeOf, newNote, notesAt, notesOn, type Placing, toNotes } from "./notes";
import { fileKey } from "./recent";
import { analysis, busy, currentNotes, placing, program, report } from "./store";

export async function place({ options }: Analysis, given: Note[]): Promise<Placing> {
  return { ...(await engine.call("annotate", options, toNotes(given))), given };
}

/**
 * Adds what a link or a file brought to the notebook. A link may be an old address of this very tab, so a note that
 * was removed stays removed unless `revives`.
 */
export async function receive(file: string, lifted: Analysis, notes: Notes | undefined, revives: boolean) {
  const known = await loadNotebook(file);
  const isNew = (note: Note) => !known[idOf(note)] || (revives && known[idOf(note)]?.isRemoved);
  const added = notes ? arrivals(lifted, notes).filter(isNew) : [];
  const isStored = added.length === 0 || (await changeNotes(file, added));
  return { added, isStored, all: notesOn(lifted, notebooks.peek()[file]) };
}

function change(notes: Note[]) {
  if (program.value) void changeNotes(fileKey(program.value.info.file), notes);
}

const removed = (note: Note): Note => ({ ...note, isRemoved: true, time: Date.now() });

export const removeNote = (note: Note) => change([removed(note)]);

function replacedBy(kind: NoteKind, key: string) {
  return analysis.value && placing.value ? notesAt(analysis.value, placing.value, currentNotes.value, kind, key) : [];
}

/** Empty text removes the note. */
export function setNote(kind: NoteKind, key: string, text: string) {
  const made = analysis.value && text ? [newNote(analysis.value, kind, key, text)] : [];
  change([...replacedBy(kind, key).map(removed), ...made]);
}

/** Why something cannot have a name, or nothing if it can. */
export async function objectionTo(current: Analysis, key: string, name: string) {
  const [replaced, shown] = [replacedBy("name", key), placing.value];
  const isHidden = (note: Note) => shown && causeOf(shown, shown.given.indexOf(note)) !== undefined;
  const others = currentNotes.value.filter(
    (note) => note.kind === "name" && !replaced.includes(note) && !isHidden(note),
  );
  return causeOf(await place(current, [...others, newNote(current, "name", key, name)]), others.length);
}

export function followNotes() {
  const ids = (notes: Note[]) => notes.map(idOf).join();
  effect(() => {
    const [current, wanted] = [analysis.value, currentNotes.value];
    if (!current || busy.value || ids(wanted) === ids(placing.value?.given ?? [])) return;
    let isWanted = true;
    place(current, wanted).then((placed) => {
      if (isWanted) placing.value = placed;
    }, report);
    return () => {
      isWanted = false;
    };
  });
}
