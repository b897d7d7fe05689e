// Puts blocks in rows, and has dagre order each row and place it across the page.
//
// Edges of one kind into one block share a trunk. A function with 500 early exits then has one long edge to
// lay out and to look at, where it would have 500.

import { Graph, layout } from "@dagrejs/dagre";
import { item, type LayoutRequest } from "./geometry";

/** The space between parallel edges. */
export const LANE = 12;
const BLOCK_GAP = 14;
/** With more nodes than this, crossings are left as a depth-first walk gives them. */
const MOST_UNTANGLED = 2500;

export interface Trunk {
  id: string;
  target: number;
  isLoop: boolean;
  /** Where it crosses each row between its ends. */
  crossings: Map<number, number>;
}

export interface Layers {
  rows: number[];
  centres: number[];
  /** For each edge. */
  trunks: Trunk[];
  /** For each block, the loop trunks that climb past its side. */
  flanks: Trunk[][];
}

function reversePostOrder(successors: number[][]) {
  const [order, seen] = [[] as number[], new Set<number>()];
  successors.forEach((_, root) => {
    const stack = seen.has(root) ? [] : [{ block: root, next: 0 }];
    seen.add(root);
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const successor = item(successors, top.block)[top.next++];
      if (successor === undefined) {
        order.push(top.block);
        stack.pop();
      } else if (!seen.has(successor)) {
        seen.add(successor);
        stack.push({ block: successor, next: 0 });
      }
    }
  });
  return order.reverse();
}

/** Each block goes below the lowest of its predecessors, loops aside. */
function assignRows({ sizes, edges, wrapsFans }: LayoutRequest) {
  const successors = sizes.map((): number[] => []);
  for (const { from, to } of edges) item(successors, from).push(to);
  const [rows, placed] = [sizes.map(() => 0), new Set<number>()];
  for (const block of reversePostOrder(successors)) {
    placed.add(block);
    const below = item(successors, block).filter((next) => !placed.has(next));
    const depth = wrapsFans && below.length > 3 ? Math.ceil(Math.sqrt(below.length)) : 1;
    below.forEach((next, index) => {
      rows[next] = Math.max(item(rows, next), item(rows, block) + 1 + (index % depth));
    });
  }
  return rows;
}

export function arrange(request: LayoutRequest): Layers {
  const { sizes, edges } = request;
  const rows = assignRows(request);
  const byId = new Map<string, Trunk>();
  const flanks = sizes.map((): Trunk[] => []);
  const trunks = edges.map(({ from, to, kind }) => {
    const isLoop = item(rows, to) <= item(rows, from);
    // Case labels stand at the target, so each switch has a way in of its own.
    const id = `${to} ${kind === "switch" ? from : kind} ${isLoop}`;
    const trunk = byId.get(id) ?? { id, target: to, isLoop, crossings: new Map() };
    byId.set(id, trunk);
    for (const end of isLoop ? [from, to] : []) if (!item(flanks, end).includes(trunk)) item(flanks, end).push(trunk);
    return trunk;
  });

  const graph = new Graph();
  const rowOf = new Map<string, number>();
  const addNode = (name: string, row: number, width: number) => {
    graph.setNode(name, { width, height: 1 });
    rowOf.set(name, row);
  };
  sizes.forEach(({ width }, block) => {
    addNode(`${block}`, item(rows, block), width + 2 * (BLOCK_GAP + LANE * item(flanks, block).length));
  });
  edges.forEach(({ from, to }, index) => {
    const trunk = item(trunks, index);
    const step = trunk.isLoop ? -1 : 1;
    const join = (near: string, far: string) => graph.setEdge(step > 0 ? near : far, step > 0 ? far : near, {});
    let previous = `${from}`;
    for (let row = item(rows, from) + step; row * step < item(rows, to) * step; row += step) {
      const [name, exists] = [`${trunk.id} ${row}`, trunk.crossings.has(row)];
      if (!exists) addNode(name, row, LANE);
      trunk.crossings.set(row, 0);
      join(previous, name);
      if (exists) return;
      previous = name;
    }
    if (from !== to) join(previous, `${to}`);
  });

  // Dagre keeps every other rank for edge labels, and adds a root of its own above the first.
  const ranker = (ranked: Graph) => {
    for (const name of ranked.nodes()) ranked.node(name).rank = 2 * (rowOf.get(name) ?? -1);
  };
  graph.setGraph({ nodesep: 0, edgesep: 0, ranker });
  // Untangling a wrapped fan would spread it into a staircase.
  layout(graph, { disableOptimalOrderHeuristic: request.wrapsFans || rowOf.size > MOST_UNTANGLED });

  // Dagre puts a block's first edge on the right. Mirrored, cases read from the left.
  const centreOf = (name: string) => Math.round((graph.graph().width ?? 0) - graph.node(name).x);
  for (const { id, crossings } of byId.values()) {
    for (const row of crossings.keys()) crossings.set(row, centreOf(`${id} ${row}`));
  }
  return { rows, trunks, flanks, centres: sizes.map((_, block) => centreOf(`${block}`)) };
}
