import { Remote } from "../engine/remote";
import { CHARACTER, LINE, PADDING, TITLE, WIDEST_LINE } from "./geometry";
import type { Graph, GraphBlock } from "./model";
import type { LayoutMethods } from "./worker";

/** Larger graphs take too long to lay out, and say nothing that the text does not. */
export const MOST_BLOCKS = 4000;
const NARROWEST_LINE = 12;

function sizeOf({ lines }: GraphBlock) {
  const widest = lines.reduce((widest, line) => Math.max(widest, line.text.length), NARROWEST_LINE);
  const halfWidth = Math.ceil((Math.min(widest, WIDEST_LINE) * CHARACTER) / 2) + PADDING;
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
    return this.#worker.call("layOut", { sizes: blocks.map(sizeOf), edges, wrapsFans: syntax.language === "x86" });
  }
}

/** One each, so that a large interpreter never holds up the result. */
export const layouters = { recovered: new Layouter(), native: new Layouter() };
