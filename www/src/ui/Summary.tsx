import { count, duration, plural } from "../format";
import { type Analysis, functionKey } from "../state/analysis";
import { lift } from "../state/session";
import { annotations, dock, jumpTo, part, placing, typedOptions } from "../state/store";
import { Icon } from "./Icon";
import { MissingFiles } from "./MissingFiles";
import { remedy, verdictsOn } from "./verdicts";

function show(tool: typeof dock.value) {
  dock.value = tool;
  document.getElementById(`Tools-${tool}`)?.focus();
}

const showTrust = () => show("trust");

/** The function on screen, and the others of the result. */
function Title({ functions }: Pick<Analysis, "functions">) {
  const nameOf = (it: Analysis["functions"][number]) => annotations.value.names[functionKey(it)] ?? it.name;
  const shown = functions[part.value];
  return (
    <>
      <h2 title={shown?.signature}>{shown && nameOf(shown)}</h2>
      {shown && functions.length > 1 && (
        <select
          aria-label="Function of the result"
          value={functionKey(shown)}
          onChange={(event) => jumpTo(event.currentTarget.value)}
        >
          {functions.map((it, index) => (
            <option key={it.name} value={functionKey(it)}>
              {`${index + 1} of ${functions.length}: ${nameOf(it)}`}
            </option>
          ))}
        </select>
      )}
    </>
  );
}

export function Summary({ analysis: { result, functions, operations, milliseconds } }: { analysis: Analysis }) {
  const { assumptions, advice, steps } = result.report;
  const unplaced = placing.value?.unplaced.length ?? 0;
  return (
    <section class="summary" aria-label="Summary">
      <Title functions={functions} />
      {verdictsOn(result).map(({ tone, title, explanation }) => (
        <button key={title} type="button" class={`chip ${tone}`} title={explanation} onClick={showTrust}>
          <Icon name={tone === "good" ? "check" : "warning"} />
          {title}
        </button>
      ))}
      <button type="button" class="chip" onClick={showTrust}>
        {plural(assumptions.length, "assumption")}
      </button>
      {unplaced > 0 && (
        <button type="button" class="chip warn" onClick={() => show("notes")}>
          {plural(unplaced, "unplaced note")}
        </button>
      )}
      {advice
        .filter((it) => it.kind !== "file")
        .map((it) => remedy(it, typedOptions.value))
        .map(({ label, reason, options }) => (
          <button key={label} type="button" class="primary" title={reason} onClick={() => lift(options)}>
            {label}
          </button>
        ))}
      <p class="counts">
        <span>
          <strong>{count(steps)}</strong> x86 instruction{steps === 1 ? "" : "s"} run
        </span>
        <Icon name="arrow" />
        <span>
          <strong>{count(operations)}</strong> operation{operations === 1 ? "" : "s"} in{" "}
          <time dateTime={`PT${(milliseconds / 1000).toFixed(3)}S`}>
            <strong>{duration(milliseconds)}</strong>
          </time>
        </span>
      </p>
      <MissingFiles names={advice.flatMap((it) => (it.kind === "file" ? it.name : []))} />
    </section>
  );
}
