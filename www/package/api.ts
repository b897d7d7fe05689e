export type * from "./unvirt.js";
export { Lift, Program, parsePasted } from "./unvirt.js";
