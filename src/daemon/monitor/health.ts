import { type Clock, SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import type { Finding } from '../../kinds/local-api.ts';

/** Each includes the checks of those before it: "restart me", "I cannot do my job" and "send me nothing". */
export const PROBES = ['livez', 'healthz', 'readyz'] as const;
export type Probe = (typeof PROBES)[number];

/** Returns or throws what is wrong, if anything is. */
export type Check = () => string | void | Promise<string | void>;

const TIMEOUT = 3 * SECOND;

/** The daemon's checks. They run only when someone asks. */
export class Health {
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #checks = new Map<string, { check: Check; from: Probe }>();
  /** A check that hangs is not begun again beside itself, however many ask. */
  readonly #underWay = new Map<string, Promise<Finding>>();
  readonly #failing = new Set<string>();

  constructor(clock: Clock, log: Log) {
    this.#clock = clock;
    this.#log = log;
  }

  /** `health.add('lease', () => (lease.held ? undefined : 'the lease has lapsed'))` */
  add(name: string, check: Check, from: Probe = 'healthz'): void {
    this.#checks.set(name, { check, from });
  }

  examine(probe: Probe, except: string[] = []): Promise<Finding[]> {
    const due = [...this.#checks].filter(
      ([name, { from }]) => PROBES.indexOf(from) <= PROBES.indexOf(probe) && !except.includes(name),
    );
    return Promise.all(due.map(([name, { check }]) => this.#underWay.get(name) ?? this.#run(name, check)));
  }

  #run(name: string, check: Check): Promise<Finding> {
    const finding = new Promise<string | void>((resolve) => {
      const cancel = this.#clock.after(TIMEOUT, () => resolve(`no answer within ${TIMEOUT / SECOND} s`));
      void Promise.resolve()
        .then(check)
        .catch((error: unknown) => messageOf(error) || 'it failed')
        .then((problem) => {
          cancel();
          this.#underWay.delete(name);
          resolve(problem);
        });
    }).then((problem) => this.#note({ name, problem: problem || undefined }));
    this.#underWay.set(name, finding);
    return finding;
  }

  #note(finding: Finding): Finding {
    const { name, problem } = finding;
    if (problem && !this.#failing.has(name)) this.#log.warn({ check: name, problem }, 'check failed');
    if (problem) this.#failing.add(name);
    else if (this.#failing.delete(name)) this.#log.info({ check: name }, 'check passes again');
    return finding;
  }
}
