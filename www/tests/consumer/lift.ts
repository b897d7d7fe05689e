import { type LiftResult, Program, parsePasted } from "unvirt";

export function lift(base64: string) {
  const program = Program.open("loop.bin", parsePasted(base64).bytes);
  const lifted = program.lift({ at: program.scan()[0].address });
  const result: LiftResult = lifted.result();
  return result.complete ? lifted.emit("ir") : "partial";
}
