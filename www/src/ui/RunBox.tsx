import { useEffect, useState } from "preact/hooks";
import { engine } from "../engine/engine";
import { Cancelled, messageOf } from "../engine/remote";
import type { Run, Runs } from "../engine/types";
import { count, sentence, shorten } from "../format";
import type { Analysis } from "../state/analysis";
import { annotations } from "../state/store";
import { Icon } from "./Icon";

const MOST_BYTES_SHOWN = 256;

function resultOf({ result, stopped }: Run) {
  if (stopped !== null) return sentence(stopped);
  return result === null ? "None" : `${BigInt(result)}\n${result}`;
}

/** Zeros at the end are left out, since most of a blank buffer stays blank. */
function bytesOf(buffer: number[] = []) {
  const used = buffer.slice(0, Math.max(buffer.findLastIndex(Boolean) + 1, 1));
  const text = used.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
  return shorten(text, 3 * MOST_BYTES_SHOWN) + (used.length < buffer.length ? " 00…" : "");
}

function Outcome({ runs: { original, recovered, agree }, buffers }: { runs: Runs; buffers: string[] }) {
  const row = (title: string, cell: (run: Run) => string) => (
    <tr key={title}>
      <th scope="row">{title}</th>
      <td>{cell(original)}</td>
      <td>{cell(recovered)}</td>
    </tr>
  );
  const isCut = original.stopped !== null || recovered.stopped !== null;
  const [tone, verdict] = agree
    ? ["good", "They agree"]
    : isCut
      ? ["warn", "A run stopped early"]
      : ["bad", "They differ"];
  return (
    <section role="status">
      <p class={`verdict ${tone}`}>
        <Icon name={agree ? "check" : "warning"} />
        <strong>{verdict}</strong>
      </p>
      <table>
        <tbody>
          <tr>
            <td />
            <th scope="col">Original</th>
            <th scope="col">Recovered</th>
          </tr>
          {row("Result", resultOf)}
          {buffers.map((name, index) => row(`*${name}`, (run) => bytesOf(run.buffers[index])))}
          {original.calls.length + recovered.calls.length > 0 && row("Calls", (run) => run.calls.join("\n"))}
          {row("Steps", (run) => count(run.steps))}
        </tbody>
      </table>
    </section>
  );
}

export function RunBox({ analysis, hidden }: { analysis: Analysis; hidden: boolean }) {
  const [outcome, setOutcome] = useState<Runs | string>();
  useEffect(() => setOutcome(undefined), [analysis]);
  const { parameters, address } = analysis.result;
  const nameOf = (index: number) =>
    annotations.value.names[parameters[index]?.operand ?? ""] ?? parameters[index]?.name ?? "";
  const fixed = new Map(
    analysis.options.arguments?.map((text) => [text.split("=")[0]?.trim(), `Fixed: ${text.split("=")[1]}`]),
  );
  const submit = (event: Event & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    const values = new FormData(event.currentTarget).getAll("value").map(String);
    engine
      .call("run", analysis.options, values)
      .then(setOutcome, (error) => error instanceof Cancelled || setOutcome(sentence(messageOf(error))));
  };
  return (
    <form key={address} class="tool" hidden={hidden} spellcheck={false} autocomplete="off" onSubmit={submit}>
      <div class="fields">
        {parameters.map(({ operand, name, type }, index) => (
          <label key={operand} class="grow">
            <span>{nameOf(index)}</span>
            <input
              name="value"
              readOnly={fixed.has(name)}
              placeholder={fixed.get(name) ?? (type === "ptr" ? "Zeroed buffer" : "0")}
            />
          </label>
        ))}
        <button type="submit" class="primary">
          Run
        </button>
      </div>
      {outcome === undefined && (
        <p class="muted">
          Runs the original in the emulator beside the recovered function. An argument is a number, or points to{" "}
          <code>"text"</code> or to bytes such as <code>[01 ff]</code>.
        </p>
      )}
      {typeof outcome === "string" && (
        <p class="bad" role="alert">
          {outcome}
        </p>
      )}
      {typeof outcome === "object" && <Outcome runs={outcome} buffers={outcome.bufferParameters.map(nameOf)} />}
    </form>
  );
}
