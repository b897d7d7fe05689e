import { item, type LayoutRequest } from "./geometry";
import { LANE, type Layers, type Trunk } from "./layers";

/** What stands in a row: a block, or the passage of a trunk. */
interface Obstacle {
  left: number;
  right: number;
  trunk?: Trunk;
}

/** Makes each trunk one straight line, where nothing is in the way. `middles` has each edge's x in the rows it passes. */
export function straighten({ sizes, edges }: LayoutRequest, { rows, centres, trunks }: Layers, middles: number[][]) {
  const obstacles = new Map<number, Obstacle[]>();
  const add = (row: number, obstacle: Obstacle) => obstacles.get(row)?.push(obstacle) ?? obstacles.set(row, [obstacle]);
  sizes.forEach(({ width }, block) => {
    add(item(rows, block), { left: item(centres, block) - width / 2, right: item(centres, block) + width / 2 });
  });

  const courses = new Map<Trunk, { passages: Map<number, Obstacle>; members: number[][] }>();
  edges.forEach(({ from }, index) => {
    const [trunk, xs] = [item(trunks, index), item(middles, index)];
    const course = courses.get(trunk) ?? { passages: new Map(), members: [] as number[][] };
    courses.set(trunk, course);
    course.members.push(xs);
    xs.forEach((x, step) => {
      const row = item(rows, from) + (trunk.isLoop ? -step : step + 1);
      if (course.passages.get(row)?.left === x) return;
      course.passages.set(row, { left: x, right: x, trunk });
      add(row, course.passages.get(row));
    });
  });

  for (const [trunk, { passages, members }] of courses) {
    const xs = Array.from(passages.values(), ({ left }) => left).sort((a, b) => a - b);
    const isClear = (x: number) => (other: Obstacle) =>
      other.trunk === trunk || x <= other.left - LANE + 1 || x >= other.right + LANE - 1;
    const isFree = (x: number) => [...passages.keys()].every((row) => obstacles.get(row)?.every(isClear(x)));
    const x = [...xs.slice(0, 1), ...xs.slice(-1)].find(isFree);
    if (x === undefined) continue;
    for (const member of members) member.fill(x);
    for (const passage of passages.values()) [passage.left, passage.right] = [x, x];
  }
}
