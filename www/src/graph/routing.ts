// Draws each edge at right angles, out of the bottom of its source and into the top of its target.
//
// An edge moves sideways only in the channel between two rows, in a lane that it shares with no unrelated edge.
// The channels' heights then fix where the rows are.

import { item, LABEL_CHARACTER, type Layout, type LayoutRequest, type Point, type Route } from "./geometry";
import { arrange, LANE, type Layers, type Trunk } from "./layers";
import { straighten } from "./straighten";

/** Room for labels under a row, and for arrowheads above the next. */
const [CHANNEL_TOP, CHANNEL_BOTTOM] = [22, 18];
const LANE_HEIGHT = 9;
const [EXIT_SPACING, ENTRY_SPACING] = [36, 20];
const MARGIN = 16;

/** The sideways part of an edge in one channel. Channel `n` lies above row `n`. */
interface Hop {
  channel: number;
  from: number;
  to: number;
  lane: Lane;
}

interface Lane {
  left: number;
  right: number;
  /** Lanes are stacked in this order, which avoids most crossings. */
  order: [turn: number, position: number];
  index: number;
}

/** Spreads ports along the middle of a block's side, in the order of where their edges head. */
function spread<Key>(headings: Map<Key, number>, centre: number, width: number, spacing: number) {
  const step = Math.min(spacing, width / headings.size);
  const sorted = [...headings].sort((a, b) => a[1] - b[1]);
  return new Map(sorted.map(([key], index) => [key, Math.round(centre + (index - (sorted.length - 1) / 2) * step)]));
}

/** The x of every vertical stretch of each edge, from its exit to its entry. */
function verticals(request: LayoutRequest, layers: Layers) {
  const [{ sizes, edges }, { rows, centres, trunks, flanks }] = [request, layers];
  const sides = new Map<string, number>();
  const flank = (block: number, trunk: Trunk, heading: number) => {
    const [centre, key] = [item(centres, block), `${block} ${trunk.id}`];
    const side = sides.get(key) ?? (heading < centre ? -1 : 1);
    sides.set(key, side);
    return Math.round(centre + side * (item(sizes, block).width / 2 + LANE * (item(flanks, block).indexOf(trunk) + 1)));
  };
  const middles = edges.map(({ from, to }, index) => {
    const trunk = item(trunks, index);
    const [start, end] = [item(rows, from), item(rows, to)];
    const length = Math.max(Math.abs(end - start) - 1, 0);
    const xs = Array.from({ length }, (_, row) => trunk.crossings.get(start + Math.sign(end - start) * (row + 1)) ?? 0);
    if (!trunk.isLoop) return xs;
    // With no row between them, both ends take the side on which the source lies.
    const leaving = flank(from, trunk, xs[0] ?? 2 * item(centres, from) - item(centres, to));
    return from === to ? [leaving] : [leaving, ...xs, flank(to, trunk, xs.at(-1) ?? leaving)];
  });
  straighten(request, layers, middles);

  const leaving = sizes.map(() => new Map<number, number>());
  edges.forEach(({ from, to }, index) => {
    item(leaving, from).set(index, item(middles, index)[0] ?? item(centres, to));
  });
  // Many exits leave as one and fan out.
  const exits = leaving.map((headings, block) =>
    spread(headings, item(centres, block), item(sizes, block).width, headings.size > 2 ? 0 : EXIT_SPACING),
  );
  const exitOf = (index: number) => item(exits, item(edges, index).from).get(index) ?? 0;

  const arriving = sizes.map(() => new Map<Trunk, number>());
  const spacings = sizes.map(() => ENTRY_SPACING);
  edges.forEach(({ to, kind, label }, index) => {
    item(arriving, to).set(item(trunks, index), item(middles, index).at(-1) ?? exitOf(index));
    if (kind === "switch") spacings[to] = Math.max(item(spacings, to), label.length * LABEL_CHARACTER + LANE);
  });
  const entries = arriving.map((headings, block) => {
    const [centre, { width }] = [item(centres, block), item(sizes, block)];
    // An edge that points at the block goes straight in, and any other at the nearest corner.
    const corner = (x: number) => centre + Math.sign(x - centre) * (width / 2 - 3 * LANE);
    const port = (x: number) => (Math.abs(x - centre) <= width / 2 - LANE ? x : corner(x));
    const nearest = new Map(Array.from(headings, ([trunk, x]) => [trunk, port(x)]));
    const xs = [...nearest.values()].sort((a, b) => a - b);
    const apart = xs.every((x, index) => x - (xs[index - 1] ?? -Infinity) >= item(spacings, block));
    // A case's label stands to the right of its arrow, and must end before the block does.
    const labelRoom = item(spacings, block) > ENTRY_SPACING ? item(spacings, block) : 0;
    if (apart && xs.every((x) => x + labelRoom <= centre + width / 2)) return nearest;
    return spread(headings, centre - labelRoom / 2, width, item(spacings, block));
  });
  return edges.map(({ to }, index) => {
    return [exitOf(index), ...item(middles, index), item(entries, to).get(item(trunks, index)) ?? 0];
  });
}

/** Gives each lane the first height that is free, and returns how many there are. */
function stack(lanes: Lane[]) {
  lanes.sort((a, b) => a.order[0] - b.order[0] || a.order[1] - b.order[1]);
  lanes.forEach((lane, count) => {
    for (const above of lanes.slice(0, count)) {
      if (above.left - LANE < lane.right && lane.left - LANE < above.right) {
        lane.index = Math.max(lane.index, above.index + 1);
      }
    }
  });
  return lanes.reduce((count, lane) => Math.max(count, lane.index + 1), 0);
}

export function layOut(request: LayoutRequest): Layout {
  const { sizes, edges } = request;
  const layers = arrange(request);
  const { rows, centres, trunks } = layers;
  const heights: number[] = [];
  sizes.forEach(({ height }, block) => {
    heights[item(rows, block)] = Math.max(heights[item(rows, block)] ?? 0, height);
  });
  const fanOut = sizes.map(() => 0);
  for (const { from } of edges) fanOut[from] = item(fanOut, from) + 1;

  const channels = Array.from({ length: heights.length + 1 }, () => new Map<string, Lane>());
  const stretches = verticals(request, layers);
  const paths = stretches.map((xs, index) => {
    const [{ from: source }, { id, isLoop }] = [item(edges, index), item(trunks, index)];
    return xs.slice(1).flatMap((to, step): Hop[] => {
      const from = item(xs, step);
      if (from === to) return [];
      const channel = item(rows, source) + 1 + (isLoop ? -step : step);
      const key = step === 0 && item(fanOut, source) > 2 ? `${source}` : `${id} ${to}`;
      const [top, bottom] = isLoop ? [to, from] : [from, to];
      const turn = !isLoop ? 0 : step === 0 ? -1 : step === xs.length - 2 ? 1 : 0;
      const order: Lane["order"] = [turn, top < bottom ? -top : top];
      const lane = item(channels, channel).get(key) ?? { left: from, right: from, order, index: 0 };
      [lane.left, lane.right] = [Math.min(lane.left, from, to), Math.max(lane.right, from, to)];
      item(channels, channel).set(key, lane);
      return [{ channel, from, to, lane }];
    });
  });

  let y = 0;
  const [channelTops, rowTops] = [[] as number[], [] as number[]];
  channels.forEach((lanes, row) => {
    channelTops.push(y + CHANNEL_TOP);
    const count = stack([...lanes.values()]);
    const isOuter = row === 0 || row === heights.length;
    y += isOuter && count === 0 ? MARGIN : CHANNEL_TOP + Math.max(count - 1, 0) * LANE_HEIGHT + CHANNEL_BOTTOM;
    rowTops.push(y);
    y += heights[row] ?? 0;
  });
  const boxes = sizes.map((size, block) => {
    return { ...size, x: item(centres, block) - size.width / 2, y: item(rowTops, item(rows, block)) };
  });

  const routes = edges.map(({ from, to, kind }, index): Route => {
    const xs = item(stretches, index);
    const start: Point = [item(xs, 0), item(boxes, from).y + item(boxes, from).height];
    const end: Point = [item(xs, xs.length - 1), item(boxes, to).y];
    const corners = item(paths, index).flatMap(({ channel, from, to, lane }) => {
      return [from, to].map((x): Point => [x, item(channelTops, channel) + lane.index * LANE_HEIGHT]);
    });
    const onLeft = start[0] < item(centres, from);
    const label: Route["label"] =
      kind === "switch"
        ? { x: end[0] + 7, y: end[1] - 5, anchor: "start" }
        : { x: start[0] + (onLeft ? -5 : 5), y: start[1] + 14, anchor: onLeft ? "end" : "start" };
    return { points: [start, ...corners, end], isLoop: item(trunks, index).isLoop, label };
  });
  const rightOf = (widest: number, x: number) => Math.max(widest, x);
  const width = [...boxes.map((box) => box.x + box.width), ...stretches.flat()].reduce(rightOf, 0) + MARGIN;
  return { width, height: y, boxes, routes };
}
