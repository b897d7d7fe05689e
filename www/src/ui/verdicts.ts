// What a result says about itself, in words. The summary shows the titles, and the Trust tab the rest.

import type { Advice, LiftResult, Options } from "../engine/types";
import { count, inPageWords, plural } from "../format";

export interface Verdict {
  tone: "good" | "warn" | "bad";
  title: string;
  explanation: string;
}

/** Agreeing on fewer inputs than this shows little. */
const FEWEST_INPUTS = 8;

function completeness({ complete, report }: LiftResult): Verdict {
  if (complete) return { tone: "good", title: "Complete", explanation: "Every path was followed to its end." };
  const explanation = `${plural(report.unresolved.length, "path")} could not be followed to the end.`;
  return { tone: "warn", title: "Partial", explanation };
}

function selfCheck({ report: { check } }: LiftResult): Verdict {
  if (!check) return { tone: "warn", title: "Not checked", explanation: "The self-check was turned off." };
  const edges = check.edges > 0 ? ` · ${count(check.edgesCovered)}/${count(check.edges)} edges` : "";
  switch (check.verdict) {
    case "passed": {
      const missed = check.edges - check.edgesCovered;
      const reach = missed > 0 ? ` No input took ${plural(missed, "edge")} of the graph.` : "";
      const explanation = `It agreed with the original on ${plural(check.inputs, "input")}.${reach}`;
      if (check.inputs >= FEWEST_INPUTS && missed === 0)
        return { tone: "good", title: `Check passed${edges}`, explanation };
      const few = check.inputs < FEWEST_INPUTS ? ` · only ${plural(check.inputs, "input")}` : "";
      return {
        tone: "warn",
        title: `Check passed${edges}${few}`,
        explanation: `${explanation} That is thin evidence.`,
      };
    }
    case "failed":
      return {
        tone: "bad",
        title: "Check failed",
        explanation: `With ${check.mismatch?.input}: ${check.mismatch?.difference}.`,
      };
    default:
      return { tone: "warn", title: "Check inconclusive", explanation: `${inPageWords(check.cause ?? "")}.` };
  }
}

export const verdictsOn = (result: LiftResult) => [completeness(result), selfCheck(result)];

/** A button's label, why it is offered, and the options that it lifts with. */
export function remedy(advice: Advice, options: Options) {
  if (advice.kind === "startup") {
    const reason = "The function may need memory that start-up fills in.";
    return { label: "Run start-up first", reason, options: { ...options, startup: true } };
  }
  return {
    label: `Make ${advice.memory} private`,
    reason: "It looks like the VM’s scratch space, whose stores are not effects.",
    options: { ...options, private: [...(options.private ?? []), advice.memory] },
  };
}
