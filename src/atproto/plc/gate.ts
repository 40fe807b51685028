import { Allowance } from '../../host/allowance.ts';
import { type Clock, HOUR } from '../../host/clock.ts';
import { refuseFor } from '../limits.ts';
import { XrpcError } from '../xrpc.ts';
import { type Operation, signerRank } from './operation.ts';

const PER_HOUR = { registrations: 600, updatesOfOne: 30 };

export interface GateOptions {
  clock: Clock;
  /** The keys that may register a DID. Default: any. */
  registrars?: () => Promise<string[]>;
  rationed?: boolean;
}

/** Throws unless an operation may be stored. It sees only valid ones, so that a forger spends nobody's allowance. */
export type Gate = (did: string, operation: Operation) => Promise<void>;

export function createGate({ clock, registrars, rationed }: GateOptions): Gate {
  const registrations = new Allowance(clock, PER_HOUR.registrations, HOUR);
  const updates = new Allowance(clock, PER_HOUR.updatesOfOne, HOUR);
  return async (did, operation) => {
    const isNew = operation.prev === null;
    if (isNew && registrars && (await signerRank(operation, await registrars())) === undefined)
      throw new XrpcError(403, 'Forbidden', "only this market's own PDS may register a DID here");
    if (!rationed) return;
    if (isNew) refuseFor(registrations.take(''), 'new DIDs');
    else refuseFor(updates.take(did), 'updates of this DID');
  };
}
