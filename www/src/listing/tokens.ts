// Splits a line of any pane into coloured tokens. The graph and the editor both draw from these.

import type { Line, Listing, PaneLanguage } from "./listing";

type Style = "comment" | "string" | "number" | "type" | "keyword" | "value" | "global" | "label" | "plain";

export interface Token {
  from: number;
  to: number;
  style: Style;
  /** What a click on it selects. */
  key: string | undefined;
}

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const NUMBER = String.raw`-?\b\d\w*`;
const words = (list: string) => String.raw`\b(?:${list.replaceAll(" ", "|")})\b`;

export const C_KEYWORDS = words(
  "if else while do for switch case default break continue return goto static extern const volatile typedef sizeof " +
    "struct union enum inline register restrict auto true false NULL",
);
export const C_TYPES = words(String.raw`\w+_t void char short int long signed unsigned bool float double __int128`);

/** A value or a global of the IR or of LLVM, with its sigil. */
const sigilled = (sigil: string) => String.raw`${sigil}(?:[\w.$]+|${STRING})(?:#\d+)?`;
export const SSA_NAMES = new RegExp(String.raw`${sigilled("[%@]")}|${STRING}|\bb\d+\b`, "g");

const ssa = (): [Style, string][] => [
  ["comment", ";.*"],
  ["value", sigilled("%")],
  ["global", sigilled("@")],
  ["string", STRING],
  ["type", words(String.raw`[ius]\d+ ptr void label`)],
  ["number", NUMBER],
  ["keyword", String.raw`[A-Za-z_][\w.]*`],
];

const RULES: Record<PaneLanguage, [Style, string][]> = {
  ir: ssa(),
  llvm: ssa(),
  c: [
    ["comment", String.raw`//.*|/\*.*?\*/`],
    ["string", String.raw`${STRING}|'(?:[^'\\]|\\.)*'|(?<=#include )<.*>`],
    ["keyword", String.raw`^#\w+|${C_KEYWORDS}`],
    ["type", C_TYPES],
    ["number", NUMBER],
    ["global", String.raw`\w+(?=\()`],
    ["plain", String.raw`(?<=\.|->)\w+`],
    ["value", String.raw`\w+`],
  ],
  x86: [
    ["comment", ";.*|^[0-9a-f]+(?=  )"],
    ["label", String.raw`^loc_\w+`],
    ["keyword", String.raw`(?<=^[0-9a-f]+  )(?:(?:rep\w*|lock) )?\w+`],
    ["type", words(String.raw`byte \w*word ptr short near far`)],
    ["number", NUMBER],
    ["value", String.raw`\w+`],
  ],
};

const PATTERNS = new Map(
  Object.values(RULES).map((rules) => [rules, new RegExp(rules.map(([, rule]) => `(${rule})`).join("|"), "g")]),
);

/** Colouring stops here, since a line of data can be megabytes long. */
const LONGEST_COLOURED = 2000;

export function tokenize({ language, keys }: Pick<Listing, "language" | "keys">, line: Line): Token[] {
  const rules = RULES[language];
  const matches = line.text.slice(0, LONGEST_COLOURED).matchAll(PATTERNS.get(rules) as RegExp);
  return Array.from(matches, (match) => {
    const style = rules[match.findIndex((group, index) => index > 0 && group !== undefined) - 1]?.[0] ?? "plain";
    const key = keys.get(match[0]);
    const isLabel = key !== undefined && /^b\d+$/.test(key);
    return { from: match.index, to: match.index + match[0].length, style: isLabel ? "label" : style, key };
  });
}
