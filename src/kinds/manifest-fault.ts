import { TenderError } from '../host/errors.ts';

const MOST_SHOWN = 20;

/** One thing that is wrong in a manifest. */
export interface Fault {
  /** `file:line`. */
  place: string;
  field?: string;
  message: string;
  hint?: string;
}

export function describeFault({ place, field, message }: Fault): string {
  return [place, field, message].filter(Boolean).join(': ');
}

/** Refuses manifests as a whole. */
export class ManifestError extends TenderError {
  /** Each fault on a line, with its hint below it. */
  readonly lines: string[];
  readonly faults: Fault[];

  constructor(faults: Fault[]) {
    super(
      'Invalid',
      `nothing was changed, because of ${faults.length === 1 ? 'this fault' : `these ${faults.length} faults`}:`,
    );
    this.faults = faults;
    this.lines = faults
      .slice(0, MOST_SHOWN)
      .flatMap((fault) => [describeFault(fault), ...(fault.hint ? [`  ${fault.hint}`] : [])]);
    if (faults.length > MOST_SHOWN) this.lines.push(`and ${faults.length - MOST_SHOWN} more`);
  }
}
