// Blocks and edges as SVG elements, for the page and for export. Text only ever goes in as text nodes.

import { shorten } from "../format";
import type { Line } from "../listing/listing";
import { tokenize } from "../listing/tokens";
import { type Box, CHARACTER, item, LINE, PADDING, type Point, type Route, TITLE, WIDEST_LINE } from "./geometry";
import type { Graph, GraphBlock, GraphEdge } from "./model";

const CORNER = 6;
const ARROW = { length: 8, halfWidth: 4.5 };

export function svg<Name extends keyof SVGElementTagNameMap>(
  name: Name,
  attributes: Record<string, string | number> = {},
  ...children: (Node | string)[]
) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, String(value));
  element.append(...children);
  return element;
}

/** The top of a line, from the top of its block. */
export const lineTop = (index: number) => (index === 0 ? (TITLE - LINE) / 2 : TITLE + PADDING / 2 + (index - 1) * LINE);

export function drawFrame({ role, name }: GraphBlock, { x, y, width, height }: Box) {
  const title = `M0 ${TITLE}V${CORNER}Q0 0 ${CORNER} 0H${width - CORNER}Q${width} 0 ${width} ${CORNER}V${TITLE}Z`;
  return svg(
    "g",
    { class: `block ${role === "unresolved" ? role : ""}`, [`data-${role}`]: name, transform: `translate(${x} ${y})` },
    svg("rect", { class: "face", width, height, rx: CORNER }),
    svg("path", { class: "title", d: title }),
    svg("rect", { class: "outline", width, height, rx: CORNER }),
  );
}

/** A bar for each line, which stands in for text too small to read. */
export function drawSkeleton({ lines }: GraphBlock) {
  const bar = (line: Line, index: number) =>
    `M${PADDING} ${lineTop(index) + LINE / 2}h${Math.round(Math.min(line.text.length, WIDEST_LINE) * CHARACTER)}`;
  return svg("path", { class: "skeleton", d: lines.map(bar).join("") });
}

/** What is lit: the name that is selected, and the lines that define it or made it. */
export interface Highlight {
  key: string | undefined;
  lines: ReadonlySet<string>;
}

export function drawLine(graph: Graph, block: GraphBlock, box: Box, index: number, lit?: Highlight) {
  const line = item(block.lines, index);
  const [content, y] = [shorten(line.text, WIDEST_LINE), lineTop(index)];
  const group = svg("g", line.key === undefined ? {} : { "data-key": line.key });
  const isLit = line.key !== undefined && index > 0 && lit?.lines.has(line.key);
  group.append(svg("rect", { class: isLit ? "row lit" : "row", x: 1, y, width: box.width - 2, height: LINE }));

  const text = svg("text", { x: PADDING, y: y + 13 });
  const tokens = block.role === "unresolved" ? [] : tokenize(graph.syntax, { text: content });
  let end = 0;
  for (const { from, to, style, key } of tokens) {
    const span = svg("tspan", { class: `token-${style}` }, content.slice(from, to));
    if (key !== undefined) span.dataset.key = key;
    text.append(content.slice(end, from), span);
    end = to;
    if (key === undefined || key !== lit?.key) continue;
    const place = { x: PADDING + from * CHARACTER - 1, y: y + 1, width: (to - from) * CHARACTER + 2, height: LINE - 2 };
    group.append(svg("rect", { class: key === line.key && from === 0 ? "definition" : "use", rx: 3, ...place }));
  }
  text.append(content.slice(end));
  group.append(text);
  return group;
}

function roundedPath(points: Point[]) {
  const corners = points.map(([x, y], index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before) return `M${x} ${y}`;
    if (!after) return `L${x} ${y - ARROW.length + 1}`;
    const distance = ([otherX, otherY]: Point) => Math.abs(otherX - x) + Math.abs(otherY - y);
    const radius = Math.min(CORNER, distance(before) / 2, distance(after) / 2);
    const toward = ([otherX, otherY]: Point) =>
      `${x + Math.sign(otherX - x) * radius} ${y + Math.sign(otherY - y) * radius}`;
    return `L${toward(before)}Q${x} ${y} ${toward(after)}`;
  });
  return corners.join("");
}

export function drawEdge({ kind, label }: GraphEdge, { points, isLoop, label: { x, y, anchor } }: Route) {
  const [tipX, tipY] = item(points, points.length - 1);
  const arrow = `M${tipX} ${tipY}l${-ARROW.halfWidth} ${-ARROW.length}h${2 * ARROW.halfWidth}z`;
  const group = svg(
    "g",
    { class: `edge ${kind}${isLoop ? " loop" : ""}`, "data-edge": kind },
    svg("path", { class: "wire", d: roundedPath(points) }),
    svg("path", { class: "arrow", d: arrow }),
  );
  const text = isLoop ? [label, "loop"].filter(Boolean).join(", ") : label;
  if (text) group.append(svg("text", { x, y, "text-anchor": anchor }, text));
  return group;
}
