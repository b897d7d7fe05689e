// A graph that pans and zooms. Frames are added a few at a time and text is drawn only where it can be seen,
// so that no size of graph blocks the page.

import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomIdentity } from "d3-zoom";
import { drawEdge, drawFrame, drawLine, drawSkeleton, type Highlight, lineTop, svg } from "./draw";
import { type Box, item, type Layout, LINE, overlap, type Point } from "./geometry";
import { Minimap } from "./minimap";
import type { Graph } from "./model";

/** Text is drawn from this scale up. */
const TEXT_SCALE = 0.3;
/** A new graph opens whole if it then has at least this scale. */
const [READABLE_SCALE, OVERVIEW_SCALE] = [0.6, 0.04];
/** Pixels left free around a fitted graph. */
const INSET = 8;
/** A graph with no more lines than this always has all its text. */
const FEW_LINES = 400;
/** Lines are drawn and dropped in runs of this many. */
const RUN = 32;
/** The most blocks or edges, and the most runs of text, that one frame adds. */
const [SHAPES_A_FRAME, LINES_A_FRAME] = [80, 200];

export interface GraphHighlight extends Highlight {
  block: string | undefined;
}

interface Scene {
  graph: Graph;
  layout: Layout;
  frames: SVGGElement[];
  edgesDrawn: number;
  isSmall: boolean;
  runs: Map<string, SVGGElement>;
}

export class GraphView {
  #edges = svg("g");
  #blocks = svg("g");
  #world = svg("g", { class: "world" }, this.#edges, this.#blocks);
  #canvas = svg("svg", { class: "graph" }, this.#world);
  #minimap = new Minimap(([x, y]) => this.#zoom.translateTo(select(this.#canvas), x, y));
  #transform = zoomIdentity;
  #zoom = zoom<SVGSVGElement, unknown>()
    .scaleExtent([0.001, 3])
    .clickDistance(4)
    .extent(() => [
      [0, 0],
      [this.#size.width, this.#size.height],
    ]);
  #size = { width: 0, height: 0 };
  #resizes = new ResizeObserver(() => this.#resized());
  #scene: Scene | undefined;
  #lit: GraphHighlight | undefined;
  #frameRequest = 0;
  /** Until the user moves the view, it follows the size of its pane. */
  #untouched = true;

  constructor(
    private readonly host: HTMLElement,
    private readonly isOverview: boolean,
    onSelect: (key: string | undefined) => void,
  ) {
    host.append(this.#canvas, this.#minimap.element);
    this.#zoom.on("zoom", ({ transform }: { transform: ZoomTransform }) => {
      [this.#transform, this.#untouched] = [transform, false];
      this.#world.setAttribute("transform", transform.toString());
      this.#requestFrame();
    });
    select(this.#canvas).call(this.#zoom).on("dblclick.zoom", null);
    this.#canvas.onclick = ({ target }) => {
      const frame = (target as Element).closest<SVGGElement>(".block");
      const lines = this.#scene?.graph.blocks[frame ? this.#scene.frames.indexOf(frame) : -1]?.lines;
      const key = (target as Element).closest<SVGElement>("[data-key]")?.dataset.key;
      onSelect(key ?? lines?.find((line) => line.key !== undefined)?.key);
    };
    // The first click redraws the text under the pointer, and then no `dblclick` follows.
    this.#canvas.addEventListener("click", ({ detail, clientX, clientY }) => {
      const { x, y } = this.#canvas.getBoundingClientRect();
      if (detail === 2 && this.#transform.k < 1)
        this.#zoom.scaleTo(select(this.#canvas), 1, [clientX - x, clientY - y]);
    });
    this.#resizes.observe(host);
  }

  destroy() {
    this.#resizes.disconnect();
    cancelAnimationFrame(this.#frameRequest);
  }

  show(graph: Graph, layout: Layout, keepView: boolean) {
    const isSmall = graph.blocks.reduce((sum, block) => sum + block.lines.length, 0) <= FEW_LINES;
    this.#scene = { graph, layout, isSmall, frames: [], edgesDrawn: 0, runs: new Map() };
    this.#untouched ||= !keepView;
    this.#resized();
    this.#edges.replaceChildren();
    this.#blocks.replaceChildren();
    this.#minimap.show(layout);
    this.#draw();
  }

  highlight(lit: GraphHighlight) {
    this.#lit = lit;
    if (!this.#scene) return;
    for (const run of this.#scene.runs.values()) run.remove();
    this.#scene.runs.clear();
    for (const index of this.#scene.frames.keys()) this.#lightFrame(this.#scene, index);
    this.#draw();
  }

  /** Brings a line into view, unless it is there already. Returns whether the graph has that line. */
  reveal(key: string) {
    const { graph, layout } = this.#scene ?? {};
    const index = graph?.blocks.findIndex(({ lines }) => lines.some((line) => line.key === key)) ?? -1;
    if (!graph || !layout || index < 0) return false;
    const box = item(layout.boxes, index);
    const y = box.y + lineTop(item(graph.blocks, index).lines.findIndex((line) => line.key === key));
    const { x: left, y: top, width, height } = this.#visible();
    const isInView = box.x >= left && box.x + box.width / 2 <= left + width && y >= top && y + LINE <= top + height;
    if (!isInView) this.#zoom.translateTo(select(this.#canvas), box.x + Math.min(box.width, width) / 2, y);
    return true;
  }

  fit(smallestScale = 0) {
    if (!this.#scene) return;
    const [{ layout }, { width, height }] = [this.#scene, this.#size];
    const fitting = Math.min((width - 2 * INSET) / layout.width, (height - 2 * INSET) / layout.height, 1);
    // Too large to read whole: start at the entry, as wide as fits.
    const across = Math.min(width / layout.width, 0.9);
    const scale = fitting >= smallestScale ? fitting : Math.max(across, this.isOverview ? 0 : smallestScale);
    const [entry, half] = [item(layout.boxes, 0), Math.min(width / scale, layout.width) / 2];
    const centre = Math.min(Math.max(entry.x + entry.width / 2, half), layout.width - half);
    const origin: Point = [width / 2 - centre * scale, Math.max((height - layout.height * scale) / 2, 0)];
    this.#zoom.transform(select(this.#canvas), zoomIdentity.translate(...origin).scale(scale));
  }

  zoomBy(factor: number) {
    this.#zoom.scaleBy(select(this.#canvas), factor);
  }

  panBy(x: number, y: number) {
    this.#zoom.translateBy(select(this.#canvas), x / this.#transform.k, y / this.#transform.k);
  }

  #resized() {
    if (this.host.clientWidth === 0 || this.host.clientHeight === 0) return;
    this.#size = { width: this.host.clientWidth, height: this.host.clientHeight };
    if (this.#untouched) {
      this.fit(this.isOverview ? OVERVIEW_SCALE : READABLE_SCALE);
      this.#untouched = true;
    }
    this.#requestFrame();
  }

  #visible(): Box {
    const [x, y] = this.#transform.invert([0, 0]);
    return { x, y, width: this.#size.width / this.#transform.k, height: this.#size.height / this.#transform.k };
  }

  #requestFrame() {
    cancelAnimationFrame(this.#frameRequest);
    this.#frameRequest = requestAnimationFrame(() => this.#draw());
  }

  #lightFrame({ graph, frames }: Scene, index: number) {
    const { lines, role } = item(graph.blocks, index);
    const isLit =
      role === "native-block"
        ? lines.some((line) => line.key !== undefined && this.#lit?.lines.has(line.key))
        : role === "block" && lines[0]?.key === this.#lit?.block;
    item(frames, index).classList.toggle("lit", isLit);
  }

  #draw() {
    const scene = this.#scene;
    if (!scene) return;
    const { graph, layout, frames } = scene;
    for (const block of graph.blocks.slice(frames.length, frames.length + SHAPES_A_FRAME)) {
      const frame = this.#blocks.appendChild(drawFrame(block, item(layout.boxes, frames.length)));
      frame.append(drawSkeleton(block));
      this.#lightFrame(scene, frames.push(frame) - 1);
    }
    for (const edge of graph.edges.slice(scene.edgesDrawn, scene.edgesDrawn + SHAPES_A_FRAME)) {
      this.#edges.append(drawEdge(edge, item(layout.routes, scene.edgesDrawn++)));
    }
    const visible = this.#visible();
    const isFar = this.#transform.k < TEXT_SCALE;
    const hasAllText = this.#drawText(scene, visible, isFar);
    this.#canvas.classList.toggle("far", isFar);
    this.#minimap.frame(visible);
    if (!hasAllText || frames.length < graph.blocks.length || scene.edgesDrawn < graph.edges.length) {
      this.#requestFrame();
    }
  }

  /** Returns whether it drew all that is in view. */
  #drawText({ graph, layout, frames, runs, isSmall }: Scene, visible: Box, isFar: boolean) {
    const unwanted = new Set(runs.keys());
    let budget = LINES_A_FRAME;
    for (const [index, frame] of frames.entries()) {
      const [block, box] = [item(graph.blocks, index), item(layout.boxes, index)];
      if (!isSmall && (isFar || !overlap(box, visible))) continue;
      for (let first = 0; first < block.lines.length; first += RUN) {
        const id = `${index} ${first}`;
        if (!isSmall && !overlap({ ...box, y: box.y + lineTop(first), height: (RUN + 1) * LINE }, visible)) continue;
        if (unwanted.delete(id) || budget < 0) continue;
        const lines = block.lines.slice(first, first + RUN);
        const drawn = lines.map((_, line) => drawLine(graph, block, box, first + line, this.#lit));
        runs.set(id, frame.appendChild(svg("g", { class: "code" }, ...drawn)));
        budget -= lines.length;
      }
    }
    for (const id of unwanted) {
      runs.get(id)?.remove();
      runs.delete(id);
    }
    return budget >= 0;
  }
}
