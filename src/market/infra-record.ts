import { ComputerSocialwebEphemeralInfra, ComputerSocialwebInfra } from './generated/index.ts';
import { NSID } from './nsid.ts';
import { type Plain, shapeFault } from './shapes.ts';

export type InfraCollection = typeof NSID.infra | typeof NSID.ephemeralInfra;
export type RecordEntry = Plain<ComputerSocialwebInfra.Contract>;
export type RecordStatus = Plain<ComputerSocialwebEphemeralInfra.Status>;

/** The part of a record that any of the owner's clients may edit. */
export interface Declaration {
  description?: string;
  contracts?: RecordEntry[];
  ttlSeconds?: number;
  endWhen?: string;
}

export const INDEX_KEY = 'self';
const LAST_SUFFIX = 64;

/** The keys to try for a deployment's record, in order. `id` is in hex, and unique to the deployment. */
export function recordKeys(name: string, id: string): string[] {
  const unique = `${name}-${id.slice(0, 8)}`;
  const numbered = Array.from({ length: LAST_SUFFIX - 1 }, (_, index) => `${unique}-${index + 2}`);
  return [name, unique, ...numbered].filter((key) => key !== INDEX_KEY);
}

/** How a record breaks its lexicon. The status is left out, as the requester writes that afresh. */
export function recordFault(collection: InfraCollection, value: object): string | undefined {
  const { mainSchema } = collection === NSID.infra ? ComputerSocialwebInfra : ComputerSocialwebEphemeralInfra;
  return shapeFault(mainSchema, { ...value, status: undefined });
}

/** Undefined if the record has none, or a malformed one. */
export function statusIn({ status }: Record<string, unknown>): RecordStatus | undefined {
  return shapeFault(ComputerSocialwebEphemeralInfra.statusSchema, status)
    ? undefined
    : (status as RecordStatus);
}

export function hasEnded(value: Record<string, unknown>): boolean {
  const status = statusIn(value);
  return status?.phase === 'ended' || status?.endedAt !== undefined;
}
