export type * from "./unvirt.js";
export { Lift, Program, parsePasted, simplify } from "./unvirt.js";
