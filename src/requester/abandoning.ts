import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { describeAbandoned, formerNameOf, isAbandoned } from '../kinds/contract-phase.ts';
import { CONTRACT_FINALIZER, FORMER_NAME_ANNOTATION } from '../kinds/names.ts';
import type { Store } from '../store/store.ts';
import type { Dark } from './darkness.ts';
import type { Outcome } from './outcome.ts';
import { explained, releasing } from './transitions.ts';

// A contract is abandoned when nobody waits for its termination any more. It goes on asking for that all the same.

const LONGEST_WAIT = 15 * MINUTE;
const LONGEST_STEM = 230;

/** A step's outcome, with what follows from a dark bidder or from `spec.abandon`. It is pure. */
export function givenDarkness(
  contract: ComputeContract,
  outcome: Outcome,
  seen: Dark | undefined,
  now: number,
): Outcome {
  const { finishedAt, contract: progress, release, expiresAt = '' } = outcome.status;
  const dark = finishedAt || !progress?.winner ? undefined : seen;
  const status = { ...outcome.status, dark };
  if (finishedAt || !progress?.winner) return { ...outcome, status };

  if (release && (contract.spec.abandon || dark?.givenUpAt || isAbandoned(contract))) {
    const { abandonedAt = timestamp(now) } = release;
    const next = { ...status, phase: 'Abandoned' as const, release: { ...release, abandonedAt } };
    const { message, next: step } = describeAbandoned({ ...contract, status: next }, now);
    const told = release.publishedAt || !isAbandoned(contract) ? '' : `. Last: ${status.message}`;
    // The bidder's call, or its return, wakes the contract sooner.
    const rare = Math.min(LONGEST_WAIT, Math.max(SECOND, (now - Date.parse(abandonedAt)) / 4));
    return {
      status: explained(next, { reason: 'Abandoned', message: message + told, next: step }),
      after: outcome.after && release.publishedAt ? rare : outcome.after,
    };
  }
  if (!dark) return { ...outcome, status };
  // Its repo may be away too, and then no step gets as far as the expiry.
  if (!release && now >= Date.parse(expiresAt)) return { status: releasing(status, now) };
  const explanation = {
    reason: 'BidderDark',
    message: `${progress.winner.did} has shown no sign of life since ${dark.since}`,
    next: `Bring the bidder back if it is yours, or wait for it. To stop waiting: tender release --force ${contract.metadata.name}`,
  };
  return { ...outcome, status: explained(status, explanation) };
}

/** Whether the contract is the record that an abandoned one left when it was deleted. */
export function isSetAside(contract: ComputeContract): boolean {
  return formerNameOf(contract) !== undefined;
}

/**
 * Carries an abandoned contract on under another name and with no owner, so that its own can go. Once this has
 * begun the old one takes no further step, so a repeat finishes what a crash has cut short.
 */
export async function setAside(store: Store, contract: ComputeContract, manager: string): Promise<void> {
  const { metadata, spec, status } = contract;
  const key = { namespace: metadata.namespace, name: asideName(contract) };
  const draft = {
    metadata: {
      ...key,
      annotations: { [FORMER_NAME_ANNOTATION]: metadata.name },
      finalizers: [CONTRACT_FINALIZER],
    },
    spec: {
      ...spec,
      release: true,
      abandon: true,
      secretsRef: undefined,
      nodeJoin: undefined,
      expose: undefined,
    },
  };
  const record =
    (await store.get(ComputeContract, key)) ?? (await store.create(ComputeContract, draft, { manager }));
  if (formerNameOf(record) !== metadata.name)
    throw new TenderError('AlreadyExists', `its record needs the name "${key.name}", which is taken`);
  if (record.status.contract) return;
  const { uid, resourceVersion } = record.metadata;
  await store.apply(
    ComputeContract,
    { metadata: { ...key, uid, resourceVersion }, status },
    { manager, subresource: 'status', force: true },
  );
}

/** Whether the contract is a record that `setAside` has yet to fill in. It would pass for one that rented nothing. */
export async function isHalfMade(store: Store, contract: ComputeContract): Promise<boolean> {
  const name = formerNameOf(contract);
  if (name === undefined || contract.status.contract) return false;
  const source = await store.get(ComputeContract, { namespace: contract.metadata.namespace, name });
  return source !== undefined && asideName(source) === contract.metadata.name;
}

function asideName({ metadata: { name, uid } }: ComputeContract): string {
  return `${name.slice(0, LONGEST_STEM).replace(/[.-]+$/, '')}-abandoned-${shortHash(uid, 6)}`;
}
