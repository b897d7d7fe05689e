import { svg } from "./draw";
import type { Box, Layout, Point } from "./geometry";

const THINNEST = 5;

/** The whole graph in miniature, with the part in view. Pressing or dragging on it moves the view. */
export class Minimap {
  #edges = svg("path", { class: "edges" });
  #blocks = svg("path", { class: "blocks" });
  #window = svg("rect", { class: "window" });
  readonly element = svg("svg", { class: "minimap", "aria-hidden": "true" }, this.#edges, this.#blocks, this.#window);

  constructor(centreOn: (point: Point) => void) {
    const follow = (event: PointerEvent) => {
      if (event.buttons === 0) return;
      this.element.setPointerCapture(event.pointerId);
      const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.element.getScreenCTM()?.inverse());
      centreOn([point.x, point.y]);
    };
    this.element.onpointerdown = follow;
    this.element.onpointermove = follow;
  }

  show({ width, height, boxes, routes }: Layout) {
    this.element.setAttribute("viewBox", `0 0 ${width} ${height}`);
    // A long, thin graph is stretched, since it would otherwise be a line.
    const isThin = Math.max(width / height, height / width) > THINNEST;
    this.element.setAttribute("preserveAspectRatio", isThin ? "none" : "xMidYMid");
    this.#edges.setAttribute("d", routes.map(({ points }) => `M${points.join(" ")}`).join(""));
    this.#blocks.setAttribute("d", boxes.map((b) => `M${b.x} ${b.y}h${b.width}v${b.height}h${-b.width}z`).join(""));
  }

  frame(visible: Box) {
    for (const [name, value] of Object.entries(visible)) this.#window.setAttribute(name, String(value));
  }
}
