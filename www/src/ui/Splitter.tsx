import { useState } from "preact/hooks";

const [LEAST, MOST, KEY_STEP] = [15, 85, 3];

interface Props {
  label: string;
  /** The custom property, on the parent, that holds the first part's share as a percentage. */
  property: string;
  initial: number;
  direction: "row" | "column";
}

/** A handle between two panes, moved by dragging or by the arrow keys. */
export function Splitter({ label, property, initial, direction }: Props) {
  const [share, setShare] = useState(initial);
  const move = (handle: HTMLElement, percent: number) => {
    const bounded = Math.min(Math.max(percent, LEAST), MOST);
    handle.parentElement?.style.setProperty(property, `${bounded}%`);
    setShare(bounded);
  };
  return (
    <hr
      class={`splitter ${direction}`}
      tabIndex={0}
      aria-label={label}
      aria-orientation={direction === "row" ? "vertical" : "horizontal"}
      aria-valuenow={Math.round(share)}
      aria-valuemin={LEAST}
      aria-valuemax={MOST}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={({ currentTarget: handle, pointerId, clientX, clientY }) => {
        const area = handle.parentElement?.getBoundingClientRect();
        if (!area || !handle.hasPointerCapture(pointerId)) return;
        move(handle, 100 * (direction === "row" ? (clientX - area.x) / area.width : (clientY - area.y) / area.height));
      }}
      onKeyDown={({ currentTarget, key }) => {
        const by = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[key];
        if (by) move(currentTarget, share + by * KEY_STEP);
      }}
    />
  );
}
