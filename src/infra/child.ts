import { isDeepStrictEqual } from 'node:util';
import type { ComputeContract, ContractSpecInput } from '../kinds/compute-contract.ts';
import type { AnyInfra, Entry } from '../kinds/infra.ts';
import { type Draft, ownedBy } from '../kinds/kind.ts';
import { CONTRACT_FINALIZER } from '../kinds/names.ts';
import { bytesOf } from '../kinds/quantity.ts';
import { contractNameOf, ENTRY_LABEL, KIND_LABEL, NAME_LABEL } from './names.ts';

const LONGEST_LABEL = 63;
export const MOST_DENIED = 256;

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
    release: _,
    abandon: _abandon,
    releaseRequestedAt: _at,
    ttlSecondsAfterFinished: _kept,
    ...asked
  } = child.spec;
  const [before, after] = [comparable(asked), comparable(specOf(infra, entry, avoid))];
  return Object.keys({ ...before, ...after }).filter(
    (field) => !isDeepStrictEqual(before[field], after[field]),
  );
}

function specOf({ spec }: AnyInfra, entry: Entry, avoid: string[]) {
  const { name, state: _, releaseRequestedAt: _at, restartPolicy: _policy, ...template } = entry;
  const denied = [...new Set([...(template.denyBidderDids ?? []), ...avoid])].slice(0, MOST_DENIED);
  return {
    ...template,
    denyBidderDids: denied.length > 0 ? denied : undefined,
    secretsRef: spec.secrets?.find(({ contract }) => contract === name)?.secretsRef,
    nodeJoin: spec.nodes?.find(({ contract }) => contract === name)?.nodeJoin,
  };
}

function comparable(spec: Pick<Entry, 'mem' | 'disk'>): Record<string, unknown> {
  return { ...spec, mem: bytesOf(spec.mem), disk: bytesOf(spec.disk) };
}
