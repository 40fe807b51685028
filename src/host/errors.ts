/** A failure that a person can act on. It is shown as its message and next step, with no stack trace. */
export class TenderError extends Error {
  override name = 'TenderError';
  /** A stable word for programs to decide by, such as `NotFound` or `TooLarge`. */
  readonly reason: string;
  /** What to do about it. */
  readonly next: string | undefined;

  constructor(reason: string, message: string, options: { next?: string; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.reason = reason;
    this.next = options.next;
  }
}

export function hasReason(error: unknown, ...reasons: string[]): error is TenderError {
  return error instanceof TenderError && reasons.includes(error.reason);
}

/** The code of a system or SQLite error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Something of our own is away for now. Work that meets this is put off until it is `over`, and never failed. */
export class Outage extends TenderError {
  readonly over: Promise<void>;

  constructor({ reason, message, next }: TenderError, over: Promise<void>) {
    super(reason, message, { next });
    this.over = over;
  }

  /** For the status of what waits. */
  get explanation(): { reason: string; message: string; next?: string } {
    return { reason: this.reason, message: `waiting, since ${this.message}`, next: this.next };
  }
}

/** Calls back once `error` is over, if it is an outage. */
export function afterOutage(error: unknown, callback: () => void): void {
  if (error instanceof Outage) void error.over.then(callback);
}

/** Does `work` again after each outage that it meets, unless `signal` has aborted by then. */
export async function outlasting<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Outage)) throw error;
      await error.over;
      signal?.throwIfAborted();
    }
  }
}
