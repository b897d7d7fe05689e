import { useRef } from "preact/hooks";
import { sideEngine } from "../engine/engine";
import type { Solved } from "../engine/types";
import { inPageWords } from "../format";
import { blockKey } from "../listing/listing";
import { runOnAnswer } from "../state/console";
import { analysis, highlight, program } from "../state/store";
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

/** The number of the block that holds the selection. */
const selectedBlock = () =>
  analysis.value?.functions[0]?.blocks.find(({ id }) => blockKey(0, id) === highlight.value.block)?.id;

export function FindInput({ argv }: { argv: () => string[] }) {
  const field = useRef<HTMLInputElement>(null);
  const job = useJob<Solved>(() => solver.cancel());
  const search = (words: string[], ask: () => Promise<Solved>) =>
    job.start(async () => {
      solver.reset(program.value?.source);
      const solved = await ask();
      if (solved.answers[0]) void runOnAnswer(words, new Uint8Array(solved.answers[0]));
      return solved;
    });
  const find = (event: Event) => {
    event.preventDefault();
    search(argv(), () => solver.call("solve", argv(), field.current?.value ?? ""));
  };
  const [options, block] = [analysis.value?.options, selectedBlock()];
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
        {options?.program && block !== undefined && (
          <button type="button" onClick={() => search(options.argv ?? [], () => solver.call("reach", options, block))}>
            Reach block b{block}
          </button>
        )}
      </form>
      <JobStatus job={job} label="Searching" />
      {job.answer && <Outcome solved={job.answer} />}
    </>
  );
}
