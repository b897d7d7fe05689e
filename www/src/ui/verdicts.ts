// What a result says about itself, in words. The summary shows the titles, and the Trust tab the rest.

import type { Advice, Choice, LiftResult, Options } from "../engine/types";
import { count, inPageWords, plural } from "../format";

export interface Verdict {
  tone: "good" | "warn" | "bad";
  title: string;
  explanation: string;
}

/** Agreeing on fewer inputs than this shows little. */
const FEWEST_INPUTS = 8;

function completeness({ complete, report }: LiftResult): Verdict {
  if (complete && report.interpreter) {
    const explanation = `Every path was followed, but the result still chooses a handler at ${report.interpreter}.`;
    return { tone: "warn", title: "Still an interpreter", explanation };
  }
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
export function remedy(advice: Exclude<Advice, { kind: "file" }>, options: Options) {
  if (advice.kind === "startup") {
    const reason = "The function may need memory that start-up fills in.";
    return { label: "Run start-up first", reason, options: { ...options, startup: true, noStartup: false } };
  }
  return {
    label: `Make ${advice.memory} private`,
    reason: "It looks like the VM’s scratch space, whose stores are not effects.",
    options: { ...options, private: [...(options.private ?? []), advice.memory] },
  };
}

const OVERRULES: Record<string, [field: "private" | "constant" | "variable" | "follow" | "keepCalls", label: string]> =
  {
    "--private": ["private", "Make private"],
    "--constant": ["constant", "Make constant"],
    "--variable": ["variable", "Make variable"],
    "--follow": ["follow", "Follow"],
    "--keep-call": ["keepCalls", "Keep the call"],
  };

/** The button that decides a choice the other way, and the options that it lifts with. */
export function overruling({ overrule }: Choice, options: Options) {
  const [field, label] = OVERRULES[overrule?.option ?? ""] ?? [];
  return field && overrule && { label, options: { ...options, [field]: [...(options[field] ?? []), overrule.value] } };
}
