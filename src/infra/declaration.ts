import { recordCid } from '../atproto/records.ts';
import { TenderError } from '../host/errors.ts';
import { type AnyInfra, type Entry, EphemeralInfra, Infra } from '../kinds/infra.ts';
import type { Kind } from '../kinds/kind.ts';
import { bytesOf, formatSize } from '../kinds/quantity.ts';
import { validate } from '../kinds/validate.ts';
import {
  type Declaration,
  type InfraCollection,
  type RecordEntry,
  recordFault,
} from '../market/infra-record.ts';
import { NSID } from '../market/nsid.ts';
import { asStored } from '../store/json.ts';
import { CLUSTER_LABEL } from './names.ts';
import { isEphemeral } from './plan.ts';

// Between an object's spec and a record's declaration. Only what is named here is ever published.

const SHARED = [
  'name',
  'state',
  'releaseRequestedAt',
  'vmName',
  'computeKind',
  'net',
  'cpus',
  'mem',
  'userData',
  'sshAuthorizedKeys',
  'bidderDids',
  'denyBidderDids',
  'policy',
  'policyArgs',
  'vmReadyTimeoutSec',
  'tunnels',
] as const satisfies (keyof Entry & keyof RecordEntry)[];

export function collectionFor(infra: AnyInfra): InfraCollection {
  return isEphemeral(infra) ? NSID.ephemeralInfra : NSID.infra;
}

/** With defaults filled in and sizes in one form, so that two which mean the same are equal. */
export function declarationOf(infra: AnyInfra): Declaration {
  // A cluster's own Infra has nothing but nodes, and has a record only if the cluster asks for them to be published.
  const showsNodes = infra.spec.record?.sync === 'Publish' && infra.metadata.labels?.[CLUSTER_LABEL];
  const contracts = infra.spec.contracts
    .filter((entry) => showsNodes || !isNode(infra, entry))
    .map((entry) => ({
      ...shared(entry),
      name: entry.name,
      state: entry.state.toLowerCase(),
      mem: formatSize(bytesOf(entry.mem)),
    }));
  return asStored({
    description: infra.spec.description || undefined,
    contracts,
    ...(isEphemeral(infra) && {
      ttlSeconds: infra.spec.ttlSeconds,
      endWhen: infra.spec.endWhen.toLowerCase(),
    }),
  });
}

export function hashOf(infra: AnyInfra): string {
  return recordCid(declarationOf(infra));
}

/** The object as the record declares it, with what a record cannot say left as it is. Throws `Invalid`. */
export function asDeclaredIn(value: Record<string, unknown>, infra: AnyInfra): AnyInfra {
  const fault = recordFault(collectionFor(infra), value);
  if (fault) throw new TenderError('Invalid', fault);
  const { description, contracts = [], ttlSeconds, endWhen } = value as Declaration;
  const entries = contracts.map((entry) => {
    const own = infra.spec.contracts.find(({ name }) => name === entry.name);
    const isProgram = entry.computeKind === 'deno';
    return {
      ...shared(entry),
      state: capitalized(entry.state),
      net: isProgram ? entry.net : entry.net || undefined,
      tunnels: entry.tunnels?.map(({ tag, port }) => ({ tag, port })),
      restartPolicy: own?.restartPolicy,
      disk: own?.disk,
      ttlSeconds: own?.ttlSeconds,
      ...(isProgram
        ? { timeoutSeconds: own?.timeoutSeconds }
        : { isolation: own?.isolation, flavor: own?.flavor }),
    };
  });
  const spec = {
    ...infra.spec,
    description,
    contracts: [...entries, ...infra.spec.contracts.filter((entry) => isNode(infra, entry))],
    ...(isEphemeral(infra) && { ttlSeconds, endWhen: endWhen ? capitalized(endWhen) : undefined }),
  };
  const kind: Kind<AnyInfra> = isEphemeral(infra) ? EphemeralInfra : Infra;
  return validate(kind, asStored({ ...infra, spec }));
}

/** The record with the object's declaration. Fields that only other clients know stay in a valid record. */
export function withDeclaration(value: Record<string, unknown> | undefined, infra: AnyInfra): object {
  const $type = collectionFor(infra);
  const kept: Declaration = value && !recordFault($type, value) ? value : {};
  const { description, contracts = [], ...rest } = declarationOf(infra);
  const entries = contracts.map((entry) => {
    const before = kept.contracts?.find(({ name }) => name === entry.name);
    const foreign = Object.entries(before ?? {}).filter(([field]) => !SHARED.some((ours) => ours === field));
    const tunnels = entry.tunnels?.map((tunnel) => ({
      ...before?.tunnels?.find(({ tag }) => tag === tunnel.tag),
      ...tunnel,
    }));
    return { ...Object.fromEntries(foreign), ...entry, tunnels };
  });
  const createdAt = infra.metadata.creationTimestamp;
  return asStored({ ...kept, $type, description, contracts: entries, ...rest, createdAt });
}

/** Other clients write 0 or "" for a field that is not set. */
function shared(entry: Entry | RecordEntry): object {
  const fields = SHARED.map((field) => [field, entry[field]]);
  return Object.fromEntries(fields.filter(([, value]) => value !== 0 && value !== ''));
}

function isNode({ spec }: AnyInfra, { name }: Entry): boolean {
  return spec.nodes?.some(({ contract }) => contract === name) ?? false;
}

function capitalized(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1);
}
