import type { Runtime } from '../../control/runtime.ts';
import type { SshServer } from '../../kinds/ssh-server.ts';
import type { Gateway, Member } from '../context.ts';
import type { Claims } from './claims.ts';
import type { Machines } from './machines.ts';
import type { Wish } from './user-name.ts';

/** What all of a server's connections share. */
export interface Shared {
  runtime: Runtime;
  spec: SshServer['spec'];
  /** The one that runs now. Throws if none does. */
  gateway(): Gateway;
  claims: Claims;
  machines: Machines;
}

/** A member who has proved to hold a key that they claim. */
export interface Login {
  gateway: Gateway;
  member: Member;
  wish: Wish;
  fingerprint: string;
}
