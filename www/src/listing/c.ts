// The C pane: the emitter's text and span map, with the user's names and comments put in.

import type { LiftResult, MappedText, Span } from "../engine/types";
import { type Annotations, type Line, type Listing, looseComments, type Mark } from "./listing";

type MarkedLine = Line & { marks: Mark[] };

/** Strings, comments and members come first, so that nothing in them is taken for a variable. */
const IDENTIFIERS = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\/\/.*|\/\*.*?\*\/|(?:\.|->|\bstruct |\bunion )\w+|\w+/g;

/** Cuts the text into lines, and each span into the parts of it that lie on them. */
function markedLines({ text, values, blocks }: MappedText): MarkedLine[] {
  const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
  let offset = 0;
  const rows = text
    .trimEnd()
    .split("\n")
    .map((text) => {
      const bytes = /[^\p{ASCII}]/u.test(text) ? encoder.encode(text) : undefined;
      const [start, length] = [offset, (bytes ?? text).length];
      offset += length + 1;
      const column = (at: number) => (bytes ? decoder.decode(bytes.subarray(0, at)).length : Math.min(at, length));
      return { start, column, line: { text, marks: [] } as MarkedLine };
    });
  const place = (spans: Span[], put: (line: MarkedLine, mark: Mark) => void) => {
    let first = 0;
    // Of spans that start together, inner ones come last.
    for (const [start, end, key] of spans.toSorted((a, b) => a[0] - b[0] || b[1] - a[1])) {
      while ((rows[first + 1]?.start ?? Infinity) <= start) first++;
      for (let index = first, row = rows[index]; row && row.start < end; row = rows[++index]) {
        put(row.line, { from: row.column(Math.max(start - row.start, 0)), to: row.column(end - row.start), key });
      }
    }
  };
  place(values, (line, mark) => /^[%@]/.test(mark.key) && line.marks.push(mark));
  place(blocks, (line, { key }) => Object.assign(line, { block: key }));
  return rows.map((row) => row.line);
}

/** The variable that holds each value. A variable may hold several. */
function variables(lines: MarkedLine[]) {
  const holders = new Map<string, string>();
  for (const { text, marks } of lines) {
    for (const { from, to, key } of marks) {
      if (/^[A-Za-z_]\w*$/.test(text.slice(from, to))) holders.set(key, text.slice(from, to));
    }
  }
  return holders;
}

function rename(line: MarkedLine, names: Map<string, string>) {
  const shifts: [end: number, by: number][] = [];
  line.text = line.text.replace(IDENTIFIERS, (word, start: number) => {
    const name = names.get(word);
    if (name !== undefined) shifts.push([start + word.length, name.length - word.length]);
    return name ?? word;
  });
  const moved = (at: number) => shifts.reduce((sum, [end, by]) => sum + (end <= at ? by : 0), at);
  for (const mark of line.marks) [mark.from, mark.to] = [moved(mark.from), moved(mark.to)];
}

/** A line that ends in a backslash, however it is spelled, would pull the next one into the comment. */
const asComment = (text: string) => `// ${text.replace(/(\\|\?\?\/)$/, "$1.")}`;

export function cListing(c: MappedText, result: LiftResult, notes: Annotations): Listing {
  const lines = markedLines(c);
  const names = new Map<string, string>();
  for (const [key, variable] of variables(lines)) {
    const name = notes.names[key];
    if (name !== undefined) names.set(variable, name);
  }
  if (names.size > 0) for (const line of lines) rename(line, names);

  const loose = new Set(looseComments(result, notes).map(({ key }) => key));
  for (const [key, comment] of Object.entries(notes.comments)) {
    const marked = (line: MarkedLine) => line.marks.some((mark) => mark.key === key);
    const line = key.startsWith("b")
      ? lines[key.endsWith(".exit") ? "findLast" : "find"]((line) => line.block === key.split(".")[0])
      : lines.find((line) => marked(line) && (line.block !== undefined || loose.has(key)));
    if (line) line.text += `  ${asComment(comment)}`;
  }
  return { language: "c", lines, keys: new Map(), variables: variables(lines) };
}

/** Tests whether the C uses a name for something other than the variable that holds a value. */
export function clashesInC(c: MappedText) {
  const [used, holders] = [new Set(c.text.match(IDENTIFIERS)), variables(markedLines(c))];
  return (key: string, name: string) => used.has(name) && holders.get(key) !== name;
}
