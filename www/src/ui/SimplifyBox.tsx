import { useLayoutEffect, useState } from "preact/hooks";
import { sideEngine } from "../engine/engine";
import type { Simplified } from "../engine/types";
import { sentence } from "../format";
import { JobStatus, useJob } from "./job";

/** A pause in typing, so that half-typed expressions do not queue up. */
const PAUSE_MILLISECONDS = 150;

const simplifier = sideEngine();

const textOf = (line: Simplified) => ("expression" in line ? line.expression : sentence(line.error));

export function SimplifyBox({ hidden }: { hidden: boolean }) {
  const [text, setText] = useState("");
  const [width, setWidth] = useState(64);
  const job = useJob<Simplified[]>(() => simplifier.cancel());
  useLayoutEffect(() => {
    job.clear();
    if (!text.trim()) return;
    const timer = setTimeout(() => job.start(() => simplifier.call("simplify", text, width)), PAUSE_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [text, width]);
  return (
    <div class="tool" hidden={hidden}>
      <div class="fields">
        <label class="grow">
          <span>Expressions, one a line</span>
          <textarea
            rows={2}
            spellcheck={false}
            placeholder="(x ^ y) + 2 * (x & y)"
            value={text}
            onInput={(event) => setText(event.currentTarget.value)}
          />
        </label>
        <label>
          <span>Bits</span>
          <select value={width} onChange={(event) => setWidth(Number(event.currentTarget.value))}>
            {[8, 16, 32, 64].map((bits) => (
              <option key={bits} value={bits}>
                {bits}
              </option>
            ))}
          </select>
        </label>
      </div>
      <JobStatus job={job} label="Simplifying" />
      <output aria-label="Simplified">
        {job.answer?.map((line, index) => (
          <code key={index} class={"error" in line ? "bad" : ""}>
            {textOf(line)}
          </code>
        ))}
      </output>
    </div>
  );
}
