import ipaddr from 'ipaddr.js';
import { Allowance } from '../../host/allowance.ts';
import { type Clock, MINUTE } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { Tally } from '../../host/tally.ts';
import type { SshServer } from '../../kinds/ssh-server.ts';

type Limits = Pick<
  SshServer['spec'],
  'maxConnections' | 'maxConnectionsPerMember' | 'maxUnauthenticatedPerAddress' | 'maxFailuresPerMinute'
>;

/** One connection's place. */
export interface Pass {
  /** Counts it as this member's from now on. Throws if the member has too many. */
  loggedIn(did: string): void;
  leave(): void;
}

/** Counts connections, and turns away those over a limit. */
export class Door {
  readonly #limits: Limits;
  readonly #strangers = new Tally();
  readonly #members = new Tally();
  readonly #failures: Allowance;
  #open = 0;

  constructor(clock: Clock, limits: Limits) {
    this.#limits = limits;
    this.#failures = new Allowance(clock, limits.maxFailuresPerMinute, MINUTE);
  }

  /** A pass, or why there is none. */
  enter(address: string): Pass | string {
    const { maxConnections, maxConnectionsPerMember, maxUnauthenticatedPerAddress } = this.#limits;
    const from = networkOf(address);
    if (this.#open >= maxConnections) return 'too many connections';
    if (this.#strangers.of(from) >= maxUnauthenticatedPerAddress)
      return 'too many connections from your address have yet to log in';
    if (this.#failures.wait(from) > 0) return 'too many logins from your address have failed';
    this.#open++;
    let uncount = this.#strangers.add(from);
    let isStranger = true;
    return {
      loggedIn: (did) => {
        isStranger = false;
        if (this.#members.of(did) >= maxConnectionsPerMember) {
          throw new TenderError(
            'OverQuota',
            `you have ${maxConnectionsPerMember} connections, which is the limit`,
            {
              next: 'Close one first.',
            },
          );
        }
        uncount();
        uncount = this.#members.add(did);
      },
      leave: () => {
        this.#open--;
        uncount();
        if (isStranger) this.#failures.take(from);
      },
    };
  }
}

/** One IPv6 subscriber has a whole /64. */
function networkOf(address: string): string {
  if (!ipaddr.isValid(address)) return address;
  return ipaddr.process(address).toByteArray().slice(0, 8).join('.');
}
