import graphRules from "../styles/graph.css?inline";
import tokenRules from "../styles/tokens.css?inline";
import { drawEdge, drawFrame, drawLine, svg } from "./draw";
import { CHARACTER, item, type Layout, PADDING, TITLE } from "./geometry";
import type { Graph } from "./model";

/** The graph as an SVG file in the current theme. Colours are written out, since few viewers know CSS variables. */
export function toSvg(graph: Graph, layout: Layout, signature: string) {
  const { boxes, routes } = layout;
  const [width, height] = [Math.max(layout.width, signature.length * CHARACTER + 2 * PADDING), layout.height + TITLE];
  const theme = getComputedStyle(document.documentElement);
  const resolved = (rules: string) => rules.replace(/var\((--[\w-]+)\)/g, (_, name) => theme.getPropertyValue(name));
  const root = svg(
    "svg",
    { class: "graph", width, height, viewBox: `0 0 ${width} ${height}` },
    svg("style", {}, resolved(graphRules + tokenRules)),
    svg("rect", { width, height, fill: resolved("var(--canvas)") }),
    svg("text", { x: PADDING, y: height - PADDING }, signature),
  );
  root.setAttributeNS("http://www.w3.org/XML/1998/namespace", "xml:space", "preserve");
  for (const [index, edge] of graph.edges.entries()) root.append(drawEdge(edge, item(routes, index)));
  for (const [index, block] of graph.blocks.entries()) {
    const frame = root.appendChild(drawFrame(block, item(boxes, index)));
    for (const line of block.lines.keys()) frame.append(drawLine(graph, block, item(boxes, index), line));
  }
  return new XMLSerializer().serializeToString(root);
}
