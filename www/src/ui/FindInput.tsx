import { useRef } from "preact/hooks";
import { sideEngine } from "../engine/engine";
import type { Solved } from "../engine/types";
import { inPageWords } from "../format";
import { runOnAnswer } from "../state/console";
import { program } from "../state/store";
import { JobStatus, useJob } from "./job";

const solver = sideEngine();

/** As C writes a string, without the line break that ends it. */
const spelled = (bytes: number[]) =>
  (bytes.at(-1) === 10 ? bytes.slice(0, -1) : bytes)
    .map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : `\\x${byte.toString(16).padStart(2, "0")}`))
    .join("");

function Outcome({ solved: { answers, causes } }: { solved: Solved }) {
  return (
    <p role="status" aria-label="Answer" class={answers[0] ? "good" : "warn"}>
      {answers[0] ? <code>{spelled(answers[0])}</code> : `No input was found. ${inPageWords(causes.join("; "))}.`}
    </p>
  );
}

export function FindInput({ argv }: { argv: () => string[] }) {
  const field = useRef<HTMLInputElement>(null);
  const job = useJob<Solved>(() => solver.cancel());
  const find = (event: Event) => {
    event.preventDefault();
    job.start(async () => {
      solver.reset(program.value?.source);
      const words = argv();
      const solved = await solver.call("solve", words, field.current?.value ?? "");
      if (solved.answers[0]) void runOnAnswer(words, new Uint8Array(solved.answers[0]));
      return solved;
    });
  };
  return (
    <>
      <form class="fields" spellcheck={false} autocomplete="off" onSubmit={find}>
        <input
          ref={field}
          class="grow"
          required
          aria-label="Text to reach"
          placeholder="Text that the program should print"
          onInput={job.clear}
        />
        <button type="submit">Find an input</button>
      </form>
      <JobStatus job={job} label="Searching" />
      {job.answer && <Outcome solved={job.answer} />}
    </>
  );
}
