import { constants } from 'node:os';

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export const exitCodeFor = (signal: NodeJS.Signals) => 128 + constants.signals[signal];

/** Aborts, with the signal's name as the reason, when the user interrupts. A second interrupt ends the process. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of STOP_SIGNALS) {
    process.on(name, () =>
      controller.signal.aborted ? process.exit(exitCodeFor(name)) : controller.abort(name),
    );
  }
  return controller.signal;
}
