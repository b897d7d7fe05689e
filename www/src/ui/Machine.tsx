import type { Report } from "../engine/types";
import { plural } from "../format";

/** What lifting found of the interpreter. */
export function Machine({ vm: { programCounters, bytecode } }: { vm: Report["vm"] }) {
  if (programCounters.length + bytecode.length === 0) return <p class="machine muted">No VM was identified.</p>;
  return (
    <dl class="machine" tabIndex={0}>
      <div class="fact">
        <dt>{bytecode.length > 0 ? "VM counter" : "Dispatch state"}</dt>
        <dd>{programCounters.length > 0 ? <code>{programCounters.join(", ")}</code> : "Not found"}</dd>
      </div>
      {bytecode.length > 0 && (
        <div class="fact">
          <dt>Byte code</dt>
          {bytecode.map(({ start, end }) => (
            <dd key={start}>
              <code>{`${start}–${end}`}</code>{" "}
              <span class="muted size">{plural(Number(BigInt(end) - BigInt(start)), "byte")}</span>
            </dd>
          ))}
        </div>
      )}
    </dl>
  );
}
