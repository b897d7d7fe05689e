import { useLayoutEffect, useState } from "preact/hooks";
import { engine } from "../engine/engine";
import type { Run, Runs } from "../engine/types";
import { count, inPageWords, shorten } from "../format";
import type { Analysis } from "../state/analysis";
import { annotations, busy } from "../state/store";
import { isRunningFunction } from "../state/tasks";
import { Icon } from "./Icon";
import { JobStatus, useJob } from "./job";

const MOST_BYTES_SHOWN = 256;

/** `type` is one of the IR, such as `s32`. An inferred one is unsigned by guess, so it also shows its other reading. */
function numberOf(bits: bigint, type: string) {
  const width = Number(type.slice(1)) || 64;
  const signed = BigInt.asIntN(width, bits);
  if (type === "f32") return String(new Float32Array(Uint32Array.of(Number(bits)).buffer)[0]);
  if (type === "f64") return String(new Float64Array(BigUint64Array.of(bits).buffer)[0]);
  if (type.startsWith("s")) return String(signed);
  return signed < 0 && width > 1 ? `${bits} (signed: ${signed})` : String(bits);
}

function resultOf({ result, stopped }: Run, type: string | null) {
  if (stopped !== null) return inPageWords(stopped);
  return result === null ? "None" : `${numberOf(BigInt(result), type ?? "")}\n${result}`;
}

/** Zeros at the end are left out, since most of a blank buffer stays blank. */
function bytesOf(buffer: number[] = []) {
  const used = buffer.slice(0, Math.max(buffer.findLastIndex(Boolean) + 1, 1));
  const text = used.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
  return shorten(text, 3 * MOST_BYTES_SHOWN) + (used.length < buffer.length ? " 00…" : "");
}

function globalOf({ globals }: Run, name: string) {
  const bytes = globals.find(([changed]) => changed === name)?.[1];
  return bytes ? bytesOf(bytes) : "Unchanged";
}

function Outcome({ runs, type, buffers }: { runs: Runs; type: string | null; buffers: string[] }) {
  const { original, recovered, agree } = runs;
  const globals = [...new Set([...original.globals, ...recovered.globals].map(([name]) => name))];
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
          {row("Result", (run) => resultOf(run, type))}
          {buffers.map((name, index) => row(`*${name}`, (run) => bytesOf(run.buffers[index])))}
          {globals.map((name) => row(annotations.value.names[`@${name}`] ?? name, (run) => globalOf(run, name)))}
          {original.calls.length + recovered.calls.length > 0 && row("Calls", (run) => run.calls.join("\n"))}
          {row("Steps", (run) => count(run.steps))}
        </tbody>
      </table>
    </section>
  );
}

export function RunBox({ analysis, hidden }: { analysis: Analysis; hidden: boolean }) {
  // A task that has begun has already stopped the run, and has the worker now.
  const job = useJob<Runs>(() => busy.peek() || engine.cancel());
  const [typed, setTyped] = useState<string[]>([]);
  const { parameters, address, result } = analysis.result;
  useLayoutEffect(job.clear, [analysis]);
  useLayoutEffect(() => setTyped([]), [address]);
  useLayoutEffect(() => {
    isRunningFunction.value = job.isBusy;
  }, [job.isBusy]);
  const nameOf = (index: number) =>
    annotations.value.names[parameters[index]?.operand ?? ""] ?? parameters[index]?.name ?? "";
  const fixed = new Map(analysis.options.arguments?.map((text) => text.split(/\s*=\s*/, 2) as [string, string]));
  const values = parameters.map((_, index) => typed[index] ?? "");
  const submit = (event: Event) => {
    event.preventDefault();
    const given = parameters.map(({ name }, index) => (fixed.has(name) ? "" : (values[index] ?? "")));
    job.start(() => engine.call("run", analysis.options, given));
  };
  const type = (index: number, text: string) => {
    job.clear();
    setTyped(values.with(index, text));
  };
  return (
    <form class="tool" hidden={hidden} spellcheck={false} autocomplete="off" onSubmit={submit}>
      <div class="fields">
        {parameters.map(({ operand, name, type: scalar }, index) => (
          <label key={operand} class="grow">
            <span>{nameOf(index) + (fixed.has(name) ? " (fixed)" : "")}</span>
            <input
              readOnly={fixed.has(name)}
              value={fixed.get(name) ?? values[index]}
              placeholder={scalar === "ptr" ? "Zeroed buffer" : "0"}
              onInput={(event) => type(index, event.currentTarget.value)}
            />
          </label>
        ))}
        <button type="submit" class="primary" disabled={busy.value !== undefined}>
          Run
        </button>
      </div>
      <JobStatus job={job} label="Running" />
      {!job.answer && !job.fault && !job.isBusy && (
        <p class="muted">
          Runs the original in the emulator beside the recovered function. An argument is a number, or points to{" "}
          <code>"text"</code> or to bytes such as <code>[01 ff]</code>.
        </p>
      )}
      {job.answer && <Outcome runs={job.answer} type={result} buffers={job.answer.bufferParameters.map(nameOf)} />}
    </form>
  );
}
