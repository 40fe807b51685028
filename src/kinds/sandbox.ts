// Clients need these too, so nothing here may load zod.

export const MAX_SANDBOX_SECONDS = 120;
/** Of stdout, and of stderr. */
export const MAX_SANDBOX_OUTPUT = 65_536;

/** How a program ended, as its bidder tells it. */
export interface SandboxEnding {
  /** -1 if it was killed. */
  exitCode: number;
  timedOut?: boolean;
  /** The cap that it was killed for reaching: `time`, `memory` or `output`. */
  stoppedBy?: string;
}

const CAPS = new Map([
  ['time', 'its time was up'],
  ['memory', 'it ran out of memory'],
  ['output', 'it printed over 1 MiB'],
]);

export function describeEnding({
  exitCode,
  timedOut,
  stoppedBy = timedOut ? 'time' : '',
}: SandboxEnding): string {
  const cap = CAPS.get(stoppedBy);
  if (cap) return `the program was stopped: ${cap}`;
  return exitCode < 0 ? 'the program was killed' : `the program exited with code ${exitCode}`;
}
