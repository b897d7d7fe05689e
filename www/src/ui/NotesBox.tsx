import { shownName } from "../listing/listing";
import { removeNote, setNote } from "../state/annotating";
import { idOf, type Note } from "../state/notebook";
import { causeOf, placeOf } from "../state/notes";
import { annotations, jumpTo, placing, selection } from "../state/store";
import { IconButton } from "./Icon";
import { canRename } from "./keys";

const Text = ({ note }: { note: Note }) => (note.kind === "name" ? <code>{note.text}</code> : <q>{note.text}</q>);

const Remove = ({ note }: { note: Note }) => (
  <IconButton name="close" label={`Remove ${note.text}`} onClick={() => removeNote(note)} />
);

function Unplaced({ note, cause }: { note: Note; cause: string }) {
  const key = selection.value?.key;
  const fits = key !== undefined && (note.kind === "comment" || canRename(key));
  const move = () => {
    if (key === undefined) return;
    removeNote(note);
    setNote(note.kind, key, note.text);
  };
  return (
    <li>
      <span>
        <Text note={note} /> <span class="muted">was on</span> <code class="muted">{note.anchor.line}</code>
        <span class="muted">: {cause}.</span>
      </span>
      <button type="button" disabled={!fits} onClick={move}>
        Put on selection
      </button>
      <Remove note={note} />
    </li>
  );
}

function Placed({ note, place }: { note: Note; place: string }) {
  return (
    <li>
      <span>
        <button type="button" class="link" onClick={() => jumpTo(place)}>
          <code>{note.kind === "name" ? place : shownName(place, annotations.value)}</code>
        </button>{" "}
        <Text note={note} />{" "}
        {note.anchor.byNumber && (
          <span class="chip" title="An older version saved it by line number, so it may have been on another line.">
            by number
          </span>
        )}
      </span>
      <Remove note={note} />
    </li>
  );
}

export function NotesBox({ hidden }: { hidden: boolean }) {
  const current = placing.value;
  if (hidden || !current) return null;
  const rows = current.given.map((note, index) => {
    return { note, place: placeOf(current, index), cause: causeOf(current, index) };
  });
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="tool notes" tabIndex={0}>
      {rows.length === 0 && (
        <p class="muted">
          Select something, then press <kbd>N</kbd> to name it or <kbd>;</kbd> to comment on it.
        </p>
      )}
      {current.unplaced.length > 0 && (
        <section aria-label="Unplaced">
          <h3>Unplaced</h3>
          <p class="muted">These are kept, and go back to their places in a lift that has them.</p>
          <ul>{rows.map(({ note, cause }) => cause && <Unplaced key={idOf(note)} note={note} cause={cause} />)}</ul>
        </section>
      )}
      {rows.some(({ place }) => place) && (
        <section aria-label="In this result">
          <h3>In this result</h3>
          <ul>{rows.map(({ note, place }) => place && <Placed key={idOf(note)} note={note} place={place} />)}</ul>
        </section>
      )}
    </div>
  );
}
