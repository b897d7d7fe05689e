// Sizes and shapes that the layout worker and the drawing agree on, in pixels at full scale.

import type { GraphEdge } from "./model";

/** The width of a character of the 12 px monospace font. */
export const CHARACTER = 7.2;
/** And of the smaller font of edges' labels. */
export const LABEL_CHARACTER = 6.6;
export const LINE = 18;
export const TITLE = 24;
export const PADDING = 10;
/** Longer lines are cut in the graph. The panes show them whole. */
export const WIDEST_LINE = 72;

export interface Size {
  width: number;
  height: number;
}

export interface Box extends Size {
  x: number;
  y: number;
}

export type Point = [x: number, y: number];

export interface Route {
  /** Corners, from the bottom of the source to the top of the target. */
  points: Point[];
  isLoop: boolean;
  label: { x: number; y: number; anchor: "start" | "end" };
}

export interface LayoutRequest {
  sizes: Size[];
  edges: GraphEdge[];
  /** Spreads the targets of a many-way jump over several rows. An interpreter is otherwise one long, thin row. */
  wrapsFans: boolean;
}

export interface Layout extends Size {
  boxes: Box[];
  routes: Route[];
}

export const overlap = (a: Box, b: Box) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/** An element whose index is in range by construction. */
export function item<T>(list: readonly T[], index: number): T {
  const found = list[index];
  if (found === undefined) throw new Error(`no element ${index} among ${list.length}`);
  return found;
}
