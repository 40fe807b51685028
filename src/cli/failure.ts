import { codeOf, hasReason, messageOf, TenderError } from '../host/errors.ts';
import { ManifestError } from '../kinds/manifest-fault.ts';
import { adviceIn } from './advice.ts';
import { note } from './output.ts';

export const FAILED = 1;
export const BAD_INPUT = 2;
/** For commands that pass on a program's exit code, so that their own failure is not taken for the program's. */
export const OWN_FAILURE = 125;

export function badInput(message: string, next?: string): TenderError {
  return new TenderError('Invalid', message, { next });
}

/** For what only another daemon than the running one can do. */
export function needsRestart(reason: string, message: string): TenderError {
  return new TenderError(reason, message, {
    next: 'Stop it with "tender down --keep", which ends no machine, and try again.',
  });
}

export function tooOld(lacks: string): TenderError {
  return needsRestart('OldDaemon', `the running daemon is from an older Tender, which has no ${lacks}`);
}

/** Shows an error as its cause and the next step, and returns the exit code for it. */
export function report(error: unknown, failed = FAILED, workspace?: string): number {
  note(`tender: ${messageOf(error)}`);
  if (error instanceof ManifestError) {
    note(...error.lines.map((line) => `  ${line}`));
  } else if (error instanceof TenderError) {
    if (error.next) note(`  ${adviceIn(workspace, error.next)}`);
  } else if (process.env.TENDER_DEBUG) {
    console.error(error);
  } else if (!codeOf(error)) {
    note('  This is a bug in Tender. TENDER_DEBUG=1 shows where it happened.');
  }
  return hasReason(error, 'Invalid', 'InvalidInput', 'InvalidUserData', 'BadRequest') ? BAD_INPUT : failed;
}
