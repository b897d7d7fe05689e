import { useLayoutEffect, useRef } from "preact/hooks";
import { inPageWords, plural } from "../format";
import { giveInput, type Session, session, startProgram, stopProgram } from "../state/console";
import { program } from "../state/store";
import { FindInput } from "./FindInput";
import { MissingFiles } from "./MissingFiles";

/** Split as a shell would: at spaces, but not inside quotes. */
const wordsOf = (line: string) =>
  (line.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? []).map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));

function statusOf({ state, steps }: Session) {
  const work = plural(steps, "instruction");
  switch (state.kind) {
    case "running":
      return `Running: ${work}`;
    case "wantsInput":
      return "Waiting for input";
    case "exited":
      return `Exited with status ${state.status} after ${work}`;
    case "killed":
      return `Ended by signal ${state.signal}: ${state.cause}`;
    case "failed":
      return inPageWords(state.cause);
    default:
      return `Stopped after ${work}`;
  }
}

function Input() {
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);
  const send = (event: Event) => {
    event.preventDefault();
    void giveInput(new TextEncoder().encode(`${field.current?.value}\n`));
  };
  return (
    <form class="fields" spellcheck={false} autocomplete="off" onSubmit={send}>
      <input ref={field} class="grow" aria-label="Input" placeholder="Type a line, and press Enter" />
      <button type="button" onClick={() => giveInput(new Uint8Array())}>
        End input
      </button>
    </form>
  );
}

export function ConsoleBox({ hidden }: { hidden: boolean }) {
  const [box, argv] = [useRef<HTMLDivElement>(null), useRef<HTMLInputElement>(null)];
  const current = session.value;
  const isAlive = current?.state.kind === "running" || current?.state.kind === "wantsInput";
  useLayoutEffect(() => box.current?.scrollTo(0, box.current.scrollHeight), [current]);
  const start = (event?: Event) => {
    event?.preventDefault();
    void startProgram(wordsOf(argv.current?.value ?? ""));
  };
  const isWhole = program.value?.info.holds === "file";
  return (
    <div ref={box} class="tool console" hidden={hidden}>
      <form class="fields" spellcheck={false} autocomplete="off" onSubmit={start}>
        <input ref={argv} class="grow" aria-label="Command line" placeholder="Arguments" />
        <button type="submit" class="primary" disabled={!isWhole}>
          {current ? "Start again" : "Start"}
        </button>
        {isAlive && (
          <button type="button" onClick={stopProgram}>
            Stop
          </button>
        )}
      </form>
      {isWhole && <FindInput key={program.value?.info.file.sha256} argv={() => wordsOf(argv.current?.value ?? "")} />}
      {!current && (
        <p class="muted">
          {isWhole
            ? "Runs the whole program in the emulator. It sees only the files that you give it, and no network."
            : "This came from a link, which holds only part of the program. Open the file to run it."}
        </p>
      )}
      {current && current.pieces.length > 0 && (
        <pre role="log" aria-label="Output">
          {current.pieces.map(({ from, text }, index) => (
            <span key={index} class={from}>
              {text}
            </span>
          ))}
        </pre>
      )}
      {current?.state.kind === "wantsInput" && <Input />}
      {current && <MissingFiles names={current.missingFiles} onAdded={start} />}
      {current && (
        <p class={["failed", "killed"].includes(current.state.kind) ? "bad" : "muted"} role="status">
          {statusOf(current)}
        </p>
      )}
    </div>
  );
}
