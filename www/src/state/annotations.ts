// The rules for names and comments, which may come from a stranger's link as well as from the keyboard.

import { oneLine } from "../format";
import { clashesInC } from "../listing/c";
import type { Annotations } from "../listing/listing";
import { C_KEYWORDS, C_TYPES } from "../listing/tokens";
import { type Analysis, isAddress } from "./analysis";

export const NO_ANNOTATIONS: Annotations = { names: {}, comments: {} };
export const [LONGEST_NAME, LONGEST_COMMENT] = [64, 500];

const RESERVED = new RegExp(String.raw`^(?:${C_KEYWORDS}|${C_TYPES}|[bv]\d+)$`);

export const canRename = ({ subjects }: Analysis, key: string) => (subjects.get(key)?.kind ?? "effect") !== "effect";

/** Gives a test that says why something cannot have a name, or nothing if it can. */
export function nameChecker(analysis: Analysis) {
  const clashes = clashesInC(analysis.c);
  return (key: string, name: string, names: Annotations["names"]) => {
    if (!/^[A-Za-z_]\w*$/.test(name)) return "A name is letters, digits and underscores, and starts with no digit.";
    if (name.length > LONGEST_NAME) return `A name has at most ${LONGEST_NAME} characters.`;
    if (RESERVED.test(name)) return `“${name}” is reserved.`;
    const isDeclared = [`%${name}`, `@${name}`].some((other) => other !== key && analysis.subjects.has(other));
    const isGiven = Object.entries(names).some(([other, given]) => other !== key && given === name);
    return isDeclared || isGiven || clashes(key, name) ? `“${name}” is already in use.` : undefined;
  };
}

/** Those that belong to something in the analysis, and that could have been typed. */
export function validAnnotations(analysis: Analysis, given: Annotations): Annotations {
  const valid: Annotations = { names: {}, comments: {} };
  let objection: ReturnType<typeof nameChecker> | undefined;
  for (const [key, name] of Object.entries(given.names)) {
    objection ??= nameChecker(analysis);
    if (canRename(analysis, key) && !objection(key, name, valid.names)) valid.names[key] = name;
  }
  for (const [key, comment] of Object.entries(given.comments)) {
    if (analysis.subjects.has(key) || isAddress(key)) valid.comments[key] = oneLine(comment).slice(0, LONGEST_COMMENT);
  }
  return valid;
}

/** Other options number the values differently, so each note moves to the like of what it was on. */
export function carryOver({ names, comments }: Annotations, before: Analysis, after: Analysis): Annotations {
  const byLikeness = new Map(Array.from(after.subjects, ([key, { likeness }]) => [likeness, key]));
  const moved = (notes: Record<string, string>) =>
    Object.fromEntries(
      Object.entries(notes).flatMap(([key, note]) => {
        const like = isAddress(key) ? key : byLikeness.get(before.subjects.get(key)?.likeness ?? "");
        return like === undefined ? [] : [[like, note]];
      }),
    );
  return { names: moved(names), comments: moved(comments) };
}
