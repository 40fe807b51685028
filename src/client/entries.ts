import { hasReason, TenderError } from '../host/errors.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import type { AnyInfra, EntryStatus } from '../kinds/infra.ts';
import type { Resource } from '../kinds/kind.ts';
import { didYouMean } from '../manifests/suggest.ts';
import type { Api } from './api.ts';
import { contractsOf, type Objects, objectsOf } from './objects.ts';

const KINDS = ['Infra', 'EphemeralInfra'];

export const TO_RENT_AGAIN = 'To rent it again, apply it with "state: Staged", then with "state: Requested".';

export interface EntryRef {
  infra: AnyInfra;
  entry: string;
}

export function isInfra(object: Resource): object is AnyInfra {
  return KINDS.includes(object.kind);
}

/** A contract by its own name, or as INFRA/ENTRY. Waits for one that an entry is about to get. */
export async function contractNamed(api: Api, name: string): Promise<ComputeContract> {
  if (!name.includes('/')) return contractsOf(api).get(name);
  const { infra, entry } = await entryNamed(api, name);
  for await (const status of statusesOf(api, { infra, entry })) {
    if (status?.computeContract) return contractsOf(api).get(status.computeContract);
    if (status?.phase === 'Requesting') continue;
    const { phase = 'gone', message = `it is ${phase}`, next } = status ?? {};
    throw new TenderError('NotHeld', `"${name}" has no machine: ${message}`, {
      next: next ?? (phase === 'Released' ? TO_RENT_AGAIN : 'Apply it with "state: Requested".'),
    });
  }
  throw new TenderError('NotFound', `the ${infra.kind} "${infra.metadata.name}" was deleted`);
}

/** What INFRA/ENTRY names, in an Infra or an EphemeralInfra. */
export async function entryNamed(api: Api, text: string): Promise<EntryRef> {
  const [, name, entry] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  if (!name || !entry)
    throw new TenderError('Invalid', `"${text}" names no machine`, {
      next: "Write a contract's name, or INFRA/ENTRY.",
    });
  const found = await Promise.all(KINDS.map((kind) => infrasOf(api, kind).find(name)));
  const infras = found.filter((infra) => infra !== undefined);
  const [infra, twin] = infras.filter(({ spec }) => spec.contracts.some((each) => each.name === entry));
  if (twin) {
    throw new TenderError('Invalid', `both an Infra and an EphemeralInfra have "${text}"`, {
      next: "Use the contract's name. To see them: tender get contracts",
    });
  }
  if (infra) return { infra, entry };
  if (infras.length === 0) {
    const names = (await allInfras(api)).map(({ metadata }) => metadata.name);
    throw new TenderError(
      'NotFound',
      `there is no Infra or EphemeralInfra "${name}" in workspace "${api.workspace}"`,
      {
        next: didYouMean(name, names, 'See what there is with: tender get infras -A'),
      },
    );
  }
  const entries = infras.flatMap(({ spec }) => spec.contracts.map((each) => each.name));
  throw new TenderError('NotFound', `"${name}" has no entry "${entry}"`, {
    next: didYouMean(entry, entries, `Its entries are: ${entries.join(', ') || 'none'}.`),
  });
}

/** Of both kinds, in this workspace. */
export async function allInfras(api: Api): Promise<AnyInfra[]> {
  return (await Promise.all(KINDS.map((kind) => infrasOf(api, kind).list()))).flatMap(({ items }) => items);
}

/** Sets the entry to Released, and resolves to its contract, if it has one. It does no harm to repeat it. */
export async function releaseEntry(api: Api, ref: EntryRef): Promise<ComputeContract | undefined> {
  await setReleased(api, ref);
  for await (const status of statusesOf(api, ref)) {
    const name = status?.computeContract;
    if (name) return contractsOf(api, ref.infra.metadata.namespace).find(name);
    if (status?.phase === 'Abandoned')
      throw new TenderError('Abandoned', `entry ${ref.entry}: ${status.message}`, { next: status.next });
    if (status?.phase !== 'Requesting' && status?.phase !== 'Releasing') break;
  }
  return undefined;
}

/** Releases, in every workspace, each entry that would otherwise rent again by itself. */
export async function stopRestarts(api: Api): Promise<void> {
  for (const kind of KINDS) {
    for (const infra of (await infrasOf(api, kind).list({ allWorkspaces: true })).items) {
      const restarting = infra.status.contracts?.filter(({ restart }) => restart?.pending) ?? [];
      for (const { name } of restarting) await releaseEntry(api, { infra, entry: name });
    }
  }
}

async function setReleased(api: Api, { infra, entry }: EntryRef): Promise<void> {
  const infras = infrasOf(api, infra.kind, infra.metadata.namespace);
  const change = { state: 'Released' as const, releaseRequestedAt: new Date().toISOString() };
  // The list is written whole, so only onto the version that it was read from.
  for await (const { metadata, spec } of infras.follow(infra)) {
    const contracts = spec.contracts.map((each) => (each.name === entry ? { ...each, ...change } : each));
    try {
      await infras.patch(metadata.name, {
        metadata: { resourceVersion: metadata.resourceVersion },
        spec: { contracts },
      });
      return;
    } catch (error) {
      if (!hasReason(error, 'Conflict', 'NotFound')) throw error;
    }
  }
}

/** Each status of the entry that answers the spec as it then was. */
async function* statusesOf(api: Api, { infra, entry }: EntryRef): AsyncGenerator<EntryStatus | undefined> {
  for await (const { metadata, status } of infrasOf(api, infra.kind, infra.metadata.namespace).follow(
    infra,
  )) {
    if (status.observedGeneration === metadata.generation)
      yield status.contracts?.find(({ name }) => name === entry);
  }
}

function infrasOf(api: Api, kind: string, workspace?: string): Objects<AnyInfra> {
  return objectsOf(api, `${kind.toLowerCase()}s`, workspace);
}
