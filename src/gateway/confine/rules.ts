// What a member may not write. The rules see the object as a write would leave it, so they are the same for every verb.
import { isDeepStrictEqual } from 'node:util';
import { TenderError } from '../../host/errors.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import { type ComputeContract, USUAL_KEEP_SECONDS, USUAL_TTL_SECONDS } from '../../kinds/compute-contract.ts';
import type { Explanation, SecretRef } from '../../kinds/fields.ts';
import { type AnyInfra, Infra } from '../../kinds/infra.ts';
import type { Metadata } from '../../kinds/kind.ts';
import { GROUP, INFRA_CONTRACT_PATTERN } from '../../kinds/names.ts';
import { usualPool } from '../../kinds/node-pool.ts';
import { formatSeconds, formatSize } from '../../kinds/quantity.ts';
import { excess, NO_USE, type Quotas, tooLongFor } from '../../kinds/quotas.ts';
import { isReserved, RENTAL_BUNDLES } from '../../kinds/secret-bundle.ts';
import { isCluster, isContract, type Writable } from '../writable.ts';

/** Four times the longest user data. */
const MAX_OBJECT_BYTES = 256 * 1024;

const OWN_MARKS = [`tender.${GROUP}/`, `infra.${GROUP}/`];
/** Squatting on a name that Tender derives would get a member the secrets that are stored under it. */
const NODE_INFRA_NAME = /^nodes-[0-9a-f]{20}$/;

type Objection = Explanation | undefined | false;

export function refusal({ reason, message, next }: Explanation): TenderError {
  return new TenderError(reason, message, { next });
}

export function forbidden(message: string, next: string): Explanation {
  return { reason: 'Forbidden', message, next };
}

/** Throws if the object is one that a cluster keeps for its nodes. */
export function expectOwn(object: Writable): void {
  if (isCluster(object)) return;
  const cluster = isContract(object) ? object.spec.nodeJoin?.clusterRef : object.spec.clusterRef;
  if (!cluster) return;
  const message = `${object.kind} "${object.metadata.name}" is kept by Tender for the nodes of the cluster "${cluster.name}"`;
  throw refusal(forbidden(message, 'Change, stop or delete the cluster instead.'));
}

/** Throws if a member may not turn `before` into `after`. */
export function expectAllowed(before: Writable | undefined, after: Writable, quotas: Quotas): void {
  const objections = [...ofMetadata(before?.metadata, after.metadata), ofSize(before, after)];
  if (isCluster(after)) objections.push(...ofCluster(before as Cluster | undefined, after, quotas));
  else if (isContract(after))
    objections.push(...ofContract(before as ComputeContract | undefined, after, quotas));
  else objections.push(...ofInfra(before as AnyInfra | undefined, after, quotas));
  const objection = objections.find(Boolean);
  if (objection) throw refusal(objection);
}

function ofMetadata(before: Partial<Metadata> = {}, after: Metadata): Objection[] {
  const lists = (['finalizers', 'ownerReferences'] as const).map(
    (field) => !isDeepStrictEqual(before[field] ?? [], after[field] ?? []) && tenders(`metadata.${field}`),
  );
  const marks = (['labels', 'annotations'] as const).flatMap((field) =>
    Object.keys({ ...before[field], ...after[field] })
      .filter((key) => OWN_MARKS.some((prefix) => key.startsWith(prefix)))
      .map((key) => before[field]?.[key] !== after[field]?.[key] && tenders(`metadata.${field}["${key}"]`)),
  );
  return [...lists, ...marks];
}

/** A contract at the limit still has room for its release. */
function ofSize(before: Writable | undefined, after: Writable): Objection {
  const bytesOf = ({ metadata, spec }: Writable) => Buffer.byteLength(JSON.stringify({ metadata, spec }));
  const slack = before && isContract(after) && after.spec.release ? 1024 : 0;
  return (
    bytesOf(after) > MAX_OBJECT_BYTES + slack && {
      reason: 'RequestEntityTooLarge',
      message: `a member's object takes up to ${formatSize(MAX_OBJECT_BYTES)} as JSON`,
      next: 'Split it, or copy what is large to the machine over ssh.',
    }
  );
}

function ofContract(
  before: ComputeContract | undefined,
  after: ComputeContract,
  quotas: Quotas,
): Objection[] {
  const { metadata, spec } = after;
  const kept =
    spec.ttlSecondsAfterFinished > Math.max(USUAL_KEEP_SECONDS, before?.spec.ttlSecondsAfterFinished ?? 0) &&
    forbidden(
      `a member's finished contract is kept for up to ${formatSeconds(USUAL_KEEP_SECONDS)}`,
      'Lower spec.ttlSecondsAfterFinished. Its signed records stay in your repo.',
    );
  // The rest of its spec cannot change.
  if (before) return [kept];
  const isDeposited = spec.secretsRef?.path.startsWith(`${RENTAL_BUNDLES}${metadata.name}/`);
  return [
    kept,
    INFRA_CONTRACT_PATTERN.test(metadata.name) &&
      taken('that begin with "infra-" or "einfra-"', "an Infra's contracts"),
    spec.nodeJoin && tenders('spec.nodeJoin'),
    spec.secretsRef && !isDeposited && ofSecret(spec.secretsRef),
    tooLongFor(quotas, spec),
  ];
}

function ofInfra(
  before: AnyInfra | undefined,
  { kind, metadata, spec }: AnyInfra,
  quotas: Quotas,
): Objection[] {
  const lifetimes = new Map(before?.spec.contracts.map(({ name, ttlSeconds }) => [name, ttlSeconds]));
  return [
    kind === Infra.kind && NODE_INFRA_NAME.test(metadata.name) && taken('like this', "a cluster's nodes"),
    spec.nodes && tenders('spec.nodes'),
    spec.clusterRef && tenders('spec.clusterRef'),
    ...(spec.secrets ?? []).map(({ secretsRef }) => ofSecret(secretsRef)),
    ...spec.contracts.map(
      (entry) => entry.ttlSeconds !== lifetimes.get(entry.name) && tooLongFor(quotas, entry),
    ),
  ];
}

function ofCluster(before: Cluster | undefined, { spec }: Cluster, quotas: Quotas): Objection[] {
  const { isolation, preload, minNodes, maxNodes, nodeTtlSeconds = USUAL_TTL_SECONDS } = spec;
  const grows = (field: 'minNodes' | 'maxNodes') => spec[field] > (before?.spec[field] ?? 0);
  // Nodes that wait for room are stored too, so there must be no long queue of them.
  const most = Math.max(quotas.machines, usualPool().maxNodes);
  const nodes = (machines: number) => excess(quotas, NO_USE, { ...NO_USE, machines });
  return [
    !isolation &&
      forbidden("a member's nodes must have a kernel of their own", 'Set spec.isolation to "vm".'),
    !isDeepStrictEqual(preload, before?.spec.preload ?? []) &&
      forbidden("spec.preload names the operator's archives", 'Leave it as it is, and pull from a registry.'),
    grows('minNodes') && nodes(minNodes),
    grows('maxNodes') && maxNodes > most && nodes(maxNodes),
    spec.nodeTtlSeconds !== before?.spec.nodeTtlSeconds && tooLongFor(quotas, { ttlSeconds: nodeTtlSeconds }),
  ];
}

function ofSecret({ path }: SecretRef): Objection {
  const isOwn = isReserved(path) || path.startsWith('gateway/');
  return isOwn && forbidden(`${path} is kept for Tender's own secrets`, 'Remove that secretsRef.');
}

function tenders(field: string): Explanation {
  return forbidden(`only Tender writes ${field}`, 'Leave it out, or as it is stored.');
}

function taken(names: string, holder: string): Explanation {
  return forbidden(`names ${names} are kept for ${holder}`, 'Choose another name.');
}
