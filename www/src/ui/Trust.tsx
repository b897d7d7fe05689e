import type { Choice, Unpacking } from "../engine/types";
import { count, inPageWords, plural, sentence } from "../format";
import { exitKey } from "../listing/listing";
import type { Analysis } from "../state/analysis";
import { lift } from "../state/session";
import { jumpTo, program, typedOptions } from "../state/store";
import { Icon } from "./Icon";
import { overruling, verdictsOn } from "./verdicts";

/** A lift that ran out of its budget may leave thousands of ends. The IR shows them all. */
const MOST_LISTED = 100;

const More = ({ total }: { total: number }) =>
  total > MOST_LISTED ? <p class="muted">{count(total - MOST_LISTED)} more are in the JSON export.</p> : null;

function Unpacked({ unpacking: { protector, steps, stop } }: { unpacking: Unpacking }) {
  return (
    <p class={stop ? "warn" : "muted"}>
      The {protector ?? "file’s"} loader ran {plural(steps, "x86 instruction")} first{stop && `, and then ${stop}`}.
    </p>
  );
}

function Chosen({ choice }: { choice: Choice }) {
  const other = overruling(choice, typedOptions.value);
  return (
    <li>
      {sentence(choice.text)}: <span class="muted">{choice.reason}.</span>{" "}
      {other && (
        <button type="button" class="link" onClick={() => lift(other.options)}>
          {other.label}
        </button>
      )}
    </li>
  );
}

export function Trust({ analysis: { result, functions }, hidden }: { analysis: Analysis; hidden: boolean }) {
  const { unresolved, assumptions, choices, startupSteps } = result.report;
  const reveal = (address: string) => {
    functions.some(({ blocks }, part) => {
      const block = blocks.find(({ exit }) => exit.op === "unresolved" && exit.origin === address);
      if (block) jumpTo(exitKey(part, block.id));
      return block;
    });
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="tool" hidden={hidden} tabIndex={0}>
      <section>
        {verdictsOn(result).map(({ tone, title, explanation }) => (
          <p key={title} class="verdict">
            <span class={tone}>
              <Icon name={tone === "good" ? "check" : "warning"} />
            </span>
            <span>
              <strong>{title}.</strong> {explanation}
            </span>
          </p>
        ))}
        {program.value?.unpacking && <Unpacked unpacking={program.value.unpacking} />}
        {startupSteps > 0 && (
          <p class="muted">
            Start-up ran {plural(startupSteps, "x86 instruction")} first.{" "}
            <button
              type="button"
              class="link"
              onClick={() => lift({ ...typedOptions.value, startup: false, noStartup: true })}
            >
              Lift without it
            </button>
          </p>
        )}
      </section>
      {unresolved.length > 0 && (
        <section>
          <h3>Unresolved</h3>
          <ul>
            {unresolved.slice(0, MOST_LISTED).map(({ address, cause }) => (
              <li key={address + cause}>
                <button type="button" class="link" onClick={() => reveal(address)}>
                  <code>{address}</code>
                </button>{" "}
                {inPageWords(cause)}
              </li>
            ))}
          </ul>
          <More total={unresolved.length} />
        </section>
      )}
      <section>
        <h3>Assumptions</h3>
        {assumptions.length === 0 && <p class="muted">Nothing was taken on trust.</p>}
        <ul>
          {assumptions.slice(0, MOST_LISTED).map(({ kind, text }) => (
            <li key={kind + text}>
              {text} <code class="muted kind">{kind}</code>
            </li>
          ))}
        </ul>
        <More total={assumptions.length} />
      </section>
      {choices.length > 0 && (
        <section aria-label="Choices">
          <h3>Choices</h3>
          <ul>
            {choices.slice(0, MOST_LISTED).map((choice) => (
              <Chosen key={choice.text} choice={choice} />
            ))}
          </ul>
          <More total={choices.length} />
        </section>
      )}
    </div>
  );
}
