// The two control-flow graphs, as blocks of text and edges with a meaning.

import type { Exit, LiftResult, NativeBlock } from "../engine/types";
import { shorten } from "../format";
import { type Annotations, blockLines, exitKey, type Line, type Listing, nativeLines } from "../listing/listing";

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

function edgesOf(from: number, exit: Exit): GraphEdge[] {
  if (exit.op !== "switch") {
    const kinds: Record<string, EdgeKind> = { true: "taken", false: "not-taken" };
    return exit.edges.map(({ label, to }) => ({ from, to, label, kind: kinds[label] ?? "jump" }));
  }
  const cases = new Map<number, string>();
  for (const { label, to } of exit.edges) cases.set(to, cases.has(to) ? `${cases.get(to)}, ${label}` : label);
  return Array.from(cases, ([to, label]) => ({ from, to, label: shorten(label, 24), kind: "switch" }));
}

export function recoveredGraph(result: LiftResult, syntax: Graph["syntax"], notes: Annotations): Graph {
  const blocks = result.blocks.map((block): GraphBlock => {
    return { role: "block", name: String(block.id), lines: blockLines(block, notes) };
  });
  const edges = result.blocks.flatMap(({ id, exit }) => edgesOf(id, exit));
  for (const { id, exit } of result.blocks) {
    if (exit.cause === undefined) continue;
    const last = blocks[id]?.lines.at(-1);
    if (last) last.text = last.text.replace(/, "(?:[^"\\]|\\.)*"/, "");
    const wrapped = exit.cause.match(/\S.{0,47}(?=\s|$)|\S{48}/g) ?? [];
    const lines = [`Unresolved at ${exit.origin}`, ...wrapped].map((text) => ({ text, key: exitKey(id) }));
    edges.push({ from: id, to: blocks.length, kind: "unresolved", label: "?" });
    blocks.push({ role: "unresolved", name: exit.origin, lines });
  }
  return { blocks, edges, syntax };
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
