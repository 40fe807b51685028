import { isDeepStrictEqual } from 'node:util';
import {
  type ComputeContract,
  type ContractSpecInput,
  USUAL_TTL_SECONDS,
} from '../kinds/compute-contract.ts';
import type { AnyInfra, Entry } from '../kinds/infra.ts';
import { type Draft, ownedBy } from '../kinds/kind.ts';
import { CONTRACT_FINALIZER } from '../kinds/names.ts';
import { bytesOf } from '../kinds/quantity.ts';
import { contractNameOf, ENTRY_LABEL, KIND_LABEL, NAME_LABEL } from './names.ts';

const LONGEST_LABEL = 63;
const MOST_DENIED = 256;

export type ChildDraft = Draft<{ spec: ContractSpecInput }>;

/** The contract that rents an entry's machine, from any bidder but those to `avoid`. */
export function childOf(infra: AnyInfra, entry: Entry, avoid: string[] = []): ChildDraft {
  const { namespace, name } = infra.metadata;
  return {
    metadata: {
      namespace,
      name: contractNameOf(infra.kind, name, entry.name),
      labels: {
        [KIND_LABEL]: infra.kind,
        ...(name.length <= LONGEST_LABEL && { [NAME_LABEL]: name }),
        [ENTRY_LABEL]: entry.name,
      },
      ownerReferences: [ownedBy(infra)],
      finalizers: [CONTRACT_FINALIZER],
    },
    spec: specOf(infra, entry, avoid),
  };
}

/** The fields in which the entry is no longer what its contract asked for. */
export function driftOf(
  infra: AnyInfra,
  entry: Entry,
  child: ComputeContract,
  avoid: string[] = [],
): string[] {
  const {
    expose: _ports,
    extendTo: _until,
    release: _,
    abandon: _abandon,
    releaseRequestedAt: _at,
    ttlSecondsAfterFinished: _kept,
    ...asked
  } = child.spec;
  const wanted = specOf(infra, entry, avoid);
  // A contract from before there were leases is not renewed, though its entry has not been edited.
  const renew = asked.renew ?? (asked.ttlSeconds === USUAL_TTL_SECONDS ? wanted.renew : undefined);
  const [before, after] = [comparable({ ...asked, renew }), comparable(wanted)];
  return Object.keys({ ...before, ...after }).filter(
    (field) => !isDeepStrictEqual(before[field], after[field]),
  );
}

/** Two lists of bidders as one `denyBidderDids`. If they do not fit, the second gives way. */
export function deniedBy(first: string[] = [], second: string[] = []): string[] | undefined {
  const denied = [...new Set([...first, ...second])].slice(0, MOST_DENIED);
  return denied.length > 0 ? denied : undefined;
}

function specOf({ spec }: AnyInfra, entry: Entry, avoid: string[]) {
  const { name, state: _, releaseRequestedAt: _at, restartPolicy: _policy, ...template } = entry;
  return {
    ...template,
    ttlSeconds: template.ttlSeconds ?? USUAL_TTL_SECONDS,
    renew: (template.ttlSeconds === undefined && template.computeKind === 'vm') || undefined,
    denyBidderDids: deniedBy(template.denyBidderDids, avoid),
    secretsRef: spec.secrets?.find(({ contract }) => contract === name)?.secretsRef,
    nodeJoin: spec.nodes?.find(({ contract }) => contract === name)?.nodeJoin,
  };
}

/** In the entry's terms, where no lifetime means that it is renewed. */
function comparable({
  renew,
  ...spec
}: Pick<Entry, 'mem' | 'disk' | 'ttlSeconds'> & { renew?: boolean }): Record<string, unknown> {
  return {
    ...spec,
    ttlSeconds: renew ? undefined : spec.ttlSeconds,
    mem: bytesOf(spec.mem),
    disk: bytesOf(spec.disk),
  };
}
