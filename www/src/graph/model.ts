// The two control-flow graphs, as blocks of text and edges with a meaning.

import type { Exit, NativeBlock, RecoveredFunction } from "../engine/types";
import { inPageWords, shorten } from "../format";
import { type Annotations, blockKey, exitKey, type Line, type Listing, nativeLines } from "../listing/listing";
import { WIDEST_LINE } from "./geometry";

export type EdgeKind = "taken" | "not-taken" | "jump" | "switch" | "unresolved";

export interface GraphEdge {
  from: number;
  to: number;
  kind: EdgeKind;
  label: string;
}

export interface GraphBlock {
  /** The attribute that holds `name` in the drawing. An unresolved edge ends in a note that is drawn as a block. */
  role: "block" | "native-block" | "unresolved";
  name: string;
  /** The first is the title. */
  lines: Line[];
}

export interface Graph {
  /** The entry comes first. */
  blocks: GraphBlock[];
  edges: GraphEdge[];
  syntax: Pick<Listing, "language" | "keys">;
}

const LONGEST_LABEL = 24;

function edgesOf(from: number, exit: Exit): GraphEdge[] {
  if (exit.op !== "switch") {
    const kinds: Record<string, EdgeKind> = { true: "taken", false: "not-taken" };
    return exit.edges.map(({ label, to }) => ({ from, to, label, kind: kinds[label] ?? "jump" }));
  }
  const cases = new Map<number, string>();
  for (const { label, to } of exit.edges) cases.set(to, cases.has(to) ? `${cases.get(to)}, ${label}` : label);
  return Array.from(cases, ([to, label]) => ({ from, to, label: shorten(label, LONGEST_LABEL), kind: "switch" }));
}

const wrap = (text: string, width: number) =>
  text.match(new RegExp(String.raw`\S.{0,${width - 1}}(?=\s|$)|\S{${width}}`, "gu")) ?? [];

/** A long line is cut, so its comment goes on lines of its own. */
function withWholeComment(line: Line): Line[] {
  const [, code, comment] = /^((?:[^";]|"(?:[^"\\]|\\.)*")*); (.*)/.exec(line.text) ?? [];
  if (line.text.length <= WIDEST_LINE || comment === undefined) return [line];
  const texts = [code?.trim(), ...wrap(comment, WIDEST_LINE - 2).map((part) => `; ${part}`)];
  return texts.flatMap((text) => (text ? { ...line, text } : []));
}

export function recoveredGraph(result: RecoveredFunction, part: number, ir: Listing): Graph {
  const bare = ir.lines.map((line) => ({ ...line, text: line.text.replace(/ +; 0x[0-9a-f]+$/, "").trim() }));
  const byBlock = Map.groupBy(bare, ({ block }) => block);
  // The notes that have no line of their own go at the top of the entry.
  const loose = (byBlock.get(undefined) ?? []).filter(({ text }) => text.startsWith(";"));
  const blocks = result.blocks.map(({ id }): GraphBlock => {
    const lines = byBlock.get(blockKey(part, id)) ?? [];
    return { role: "block", name: String(id), lines: lines.toSpliced(1, 0, ...(id === 0 ? loose : [])) };
  });
  const edges = result.blocks.flatMap(({ id, exit }) => edgesOf(id, exit));
  for (const { id, exit } of result.blocks) {
    if (exit.cause === undefined) continue;
    const last = blocks[id]?.lines.at(-1);
    if (last) last.text = last.text.replace(/, "(?:[^"\\]|\\.)*"/, "");
    const wrapped = wrap(inPageWords(exit.cause), 48);
    const lines = [`Unresolved at ${exit.origin}`, ...wrapped].map((text) => ({ text, key: exitKey(part, id) }));
    edges.push({ from: id, to: blocks.length, kind: "unresolved", label: "?" });
    blocks.push({ role: "unresolved", name: exit.origin, lines });
  }
  for (const block of blocks) if (block.role === "block") block.lines = block.lines.flatMap(withWholeComment);
  return { blocks, edges, syntax: ir };
}

function nativeEdge({ instructions }: NativeBlock, target: string): Pick<GraphEdge, "kind" | "label"> {
  const destination = /^(?:j(?!mp)|loop)\w* .*\b0x([0-9a-f]+)$/i.exec(instructions.at(-1)?.[1] ?? "")?.[1];
  if (destination === undefined) return { kind: "jump", label: "" };
  const taken = BigInt(`0x${destination}`) === BigInt(target);
  return taken ? { kind: "taken", label: "true" } : { kind: "not-taken", label: "false" };
}

/** Protectors cut straight code into pieces joined by jumps. Such a chain is drawn as one block. */
export function nativeGraph(native: NativeBlock[], notes: Annotations): Graph {
  const startOf = (block: NativeBlock) => block.instructions[0]?.[0] ?? "";
  const byStart = new Map(native.map((block) => [startOf(block), block]));
  const arrivals = new Map(native.slice(0, 1).map((entry) => [startOf(entry), 1]));
  for (const target of native.flatMap((block) => block.successors)) {
    arrivals.set(target, (arrivals.get(target) ?? 0) + 1);
  }
  const continuation = ({ successors: [next, other] }: NativeBlock) =>
    next !== undefined && other === undefined && arrivals.get(next) === 1 ? byStart.get(next) : undefined;
  const continued = new Set(native.map(continuation));
  const heads = native.filter((block) => !continued.has(block));
  const indexes = new Map(heads.map((head, index) => [startOf(head), index]));

  const edges: GraphEdge[] = [];
  const blocks = heads.map((head, from): GraphBlock => {
    const lines = nativeLines(head, notes);
    let last = head;
    for (let next = continuation(last); next; next = continuation(last)) {
      for (const line of nativeLines(next, notes).slice(1)) lines.push(line);
      last = next;
    }
    for (const target of last.successors) {
      const to = indexes.get(target);
      if (to !== undefined) edges.push({ from, to, ...nativeEdge(last, target) });
    }
    return { role: "native-block", name: startOf(head), lines };
  });
  return { blocks, edges, syntax: { language: "x86", keys: new Map() } };
}
