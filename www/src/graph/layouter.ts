import { Remote } from "../engine/remote";
import { CHARACTER, LABEL_CHARACTER, LINE, PADDING, TITLE, WIDEST_LINE } from "./geometry";
import type { Graph, GraphBlock, GraphEdge } from "./model";
import type { LayoutMethods } from "./worker";

/** Larger graphs take too long to lay out, and say nothing that the text does not. */
export const MOST_BLOCKS = 4000;
const NARROWEST_LINE = 12;

const LABEL_GAP = 12;

/** A block is at least as wide as the labels of the cases that lead to it, which stand side by side above it. */
function sizeOf({ lines }: GraphBlock, arriving: GraphEdge[] = []) {
  const labels = arriving.map(({ kind, label }) =>
    kind === "switch" ? label.length * LABEL_CHARACTER + LABEL_GAP : 0,
  );
  const ports = new Set(arriving.map(({ kind, from }) => (kind === "switch" ? from : kind))).size;
  const widest = lines.reduce((widest, line) => Math.max(widest, line.text.length), NARROWEST_LINE);
  const halfWidth =
    Math.ceil(Math.max(Math.min(widest, WIDEST_LINE) * CHARACTER, ports * Math.max(0, ...labels)) / 2) + PADDING;
  return { width: 2 * halfWidth, height: TITLE + (lines.length - 1) * LINE + PADDING };
}

/** Lays out one graph at a time, in a worker of its own. A new request cancels the last. */
class Layouter {
  #worker = new Remote<LayoutMethods>(() => new Worker(new URL("./worker.ts", import.meta.url), { type: "module" }));

  warmUp() {
    this.#worker.start();
  }

  layOut({ blocks, edges, syntax }: Graph) {
    if (this.#worker.busy) this.#worker.stop();
    const arriving = Map.groupBy(edges, ({ to }) => to);
    const sizes = blocks.map((block, index) => sizeOf(block, arriving.get(index)));
    return this.#worker.call("layOut", { sizes, edges, wrapsFans: syntax.language === "x86" });
  }
}

/** One each, so that a large interpreter never holds up the result. */
export const layouters = { recovered: new Layouter(), native: new Layouter() };
