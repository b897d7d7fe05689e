import { count, duration, plural } from "../format";
import type { Analysis } from "../state/analysis";
import { lift } from "../state/session";
import { dock } from "../state/store";
import { Icon } from "./Icon";
import { remedy, verdictsOn } from "./verdicts";

function showTrust() {
  dock.value = "trust";
  document.getElementById("Tools-trust")?.focus();
}

export function Summary({ analysis: { result, options, operations, milliseconds } }: { analysis: Analysis }) {
  const { assumptions, advice, steps } = result.report;
  return (
    <section class="summary" aria-label="Summary">
      <h2 title={result.signature}>{result.name}</h2>
      {verdictsOn(result).map(({ tone, title, explanation }) => (
        <button key={title} type="button" class={`chip ${tone}`} title={explanation} onClick={showTrust}>
          <Icon name={tone === "good" ? "check" : "warning"} />
          {title}
        </button>
      ))}
      <button type="button" class="chip" onClick={showTrust}>
        {plural(assumptions.length, "assumption")}
      </button>
      {advice
        .map((it) => remedy(it, options))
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
    </section>
  );
}
