/** A 64-bit number as lower-case hexadecimal, such as `0x401000`. */
export type Hex = string;

export type Language = "ir" | "c" | "llvm" | "dot" | "json";

/** The settings of one lift. Each is the command's option of the same name. */
export interface Options {
  /** A hexadecimal address or a symbol. */
  at: string;
  signature?: string | null;
  /** The text of a C header. */
  types?: string | null;
  /** Each as `NAME=VALUE`. */
  arguments?: string[];
  private?: string[];
  keepCalls?: string[];
  startup?: boolean;
  argv?: string[];
  noCheck?: boolean;
  limits?: Partial<Limits>;
}

export interface Limits {
  steps: number;
  terms: number;
  blocks: number;
  startupSteps: number;
  checkSteps: number;
  nesting: number;
}

/** The user's work on a result. Keys are names in the text IR, such as `%3` or `b2`. */
export interface Notes {
  names: Record<string, string>;
  comments: Record<string, string>;
  selection: string | null;
}

export interface RawCode {
  base: string;
  bits: number;
}

export interface ProgramInfo {
  file: { name: string; sha256: string; raw?: RawCode };
  /** A link holds an excerpt of its file, and a short link nothing. */
  holds: "file" | "excerpt" | "nothing";
  image: { format: string; bits: number; entry: Hex | null } | null;
  /** Those of a link or project file. For a binary, the defaults with an empty `at`. */
  options: Options;
  notes: Notes;
}

export interface NamedFunction {
  name: string;
  address: Hex;
}

export interface Candidate {
  address: Hex;
  name: string | null;
  kind: "function" | "vmEntry";
  score: number;
  reasons: string[];
}

export interface Progress {
  phase: "startup" | "explore" | "simplify" | "check";
  steps: number;
  blocks: number;
}

/** The document of `docs/json.md`. */
export interface LiftResult {
  version: 1;
  name: string;
  address: Hex;
  bits: number;
  complete: boolean;
  signature: string;
  header: string;
  parameters: { name: string; type: string; operand: string }[];
  result: string | null;
  objects: MemoryObject[];
  callees: Callee[];
  blocks: Block[];
  report: Report;
}

export interface MemoryObject {
  name: string;
  operand: string;
  kind: string;
  address?: Hex;
  offset?: number;
  size: number;
  bytes: string;
  pointers: { position: number; target: string; offset: number }[];
}

export interface Callee {
  name: string;
  operand: string;
  kind: string;
  address?: Hex;
  parameters: string[];
  variadic: boolean;
  results: string[];
}

export interface Block {
  id: number;
  instructions: Instruction[];
  exit: Exit;
}

export interface Instruction {
  id: number;
  op: string;
  width: number;
  operands: string[];
  from?: number[];
  callee?: string;
  index?: number;
  text: string;
  origin: Hex;
}

export interface Exit {
  op: "jump" | "branch" | "switch" | "return" | "trap" | "unresolved";
  operands: string[];
  text: string;
  origin: Hex;
  cause?: string;
  edges: { label: string; to: number }[];
}

export type Advice = { kind: "startup" } | { kind: "private"; memory: string };

export interface Report {
  unresolved: { address: Hex; cause: string }[];
  assumptions: { kind: string; text: string }[];
  advice: Advice[];
  vm: { programCounters: string[]; bytecode: { start: Hex; end: Hex }[] };
  steps: number;
  startupSteps: number;
  /** Null when the self-check was skipped. */
  check: Check | null;
}

export interface Check {
  verdict: "passed" | "failed" | "inconclusive";
  inputs: number;
  edgesCovered: number;
  edges: number;
  steps: number;
  /** Why it is inconclusive. */
  cause: string | null;
  mismatch: { input: string; difference: string } | null;
}

export interface Runs {
  original: Run;
  recovered: Run;
  agree: boolean;
  /** For each of a run's buffers, the index of its parameter. */
  bufferParameters: number[];
}

export interface Run {
  result: Hex | null;
  /** Why it did not return. */
  stopped: string | null;
  /** Each buffer afterwards. */
  buffers: number[][];
  /** The imports called, in order. */
  calls: string[];
  steps: number;
}

export interface NativeBlock {
  instructions: [address: Hex, text: string][];
  successors: Hex[];
}

/** Offsets count the bytes of the text's UTF-8. */
export type Span = [start: number, end: number, name: string];

export interface MappedText {
  text: string;
  values: Span[];
  blocks: Span[];
}

export interface Pasted {
  bytes: Uint8Array<ArrayBuffer>;
  /** Where a dump says that the bytes start. */
  address: Hex | null;
  notation: string;
}

export type Simplified = { expression: string } | { error: string };
