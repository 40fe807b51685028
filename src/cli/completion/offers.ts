// What arguments and flags are completed with. Whatever asks the daemon throws if there is none, and so offers nothing.
import type { Api } from '../../client/api.ts';
import { listKubeconfigs } from '../../client/clusters.ts';
import { allInfras } from '../../client/entries.ts';
import { kindNamed, servedKinds } from '../../client/kinds.ts';
import { Objects, objectsOf, type Query, UNFINISHED } from '../../client/objects.ts';
import { salesOf } from '../../client/sales.ts';
import { type Grant, LOCAL_API, type SecretSummary } from '../../kinds/local-api.ts';
import type { MemberSummary } from '../../kinds/member.ts';
import { DEFAULT_WORKSPACE, PROFILES } from '../../kinds/names.ts';

export interface Candidate {
  word: string;
  about?: string;
}

export interface Typed {
  api: Api;
  /** The command's arguments before the cursor, less flags. */
  args: string[];
  /** The start of the word that is being completed. */
  word: string;
}

/** The shell lists files itself. A function need not leave out the words that begin otherwise than the typed one. */
export type Offer = 'files' | ((typed: Typed) => Promise<Candidate[]>);

async function namesOf(objects: Objects, query: Query = {}): Promise<Candidate[]> {
  const { columnDefinitions, rows } = await objects.table(query);
  const phase = columnDefinitions.findIndex(({ name }) => name === 'Phase');
  return rows.map(({ object, cells }) => ({ word: object.metadata.name, about: cells[phase] }));
}

async function objectsOfKind(api: Api, kind = ''): Promise<Candidate[]> {
  return namesOf(new Objects(api, await kindNamed(api, kind)));
}

function between(before: string, candidates: Candidate[], after = ''): Candidate[] {
  return candidates.map(({ word, about }) => ({ word: before + word + after, about }));
}

const ofPlural = (plural: string) => (typed: Typed) => namesOf(objectsOf(typed.api, plural));

export const contracts = ofPlural('computecontracts');
export const clusters = ofPlural('clusters');
export const bidders = ofPlural('bidders');

/** A workspace has no object of its own, so these are the ones in which something is rented or declared. */
export async function workspaces({ api }: Typed): Promise<Candidate[]> {
  const query = { allWorkspaces: true, fields: UNFINISHED };
  const plurals = ['computecontracts', 'infras', 'clusters'];
  const tables = await Promise.all(plurals.map((plural) => objectsOf(api, plural).table(query)));
  const names = tables.flatMap(({ rows }) => rows.map(({ object }) => object.metadata.namespace));
  return [DEFAULT_WORKSPACE, ...names].map((word) => ({ word }));
}

/** Each INFRA/ENTRY that has a contract. */
export async function entries({ api }: Typed): Promise<Candidate[]> {
  return (await allInfras(api)).flatMap(({ metadata, status }) =>
    (status.contracts ?? [])
      .filter(({ computeContract }) => computeContract)
      .map(({ name, phase }) => ({ word: `${metadata.name}/${name}`, about: phase })),
  );
}

/** Unfinished contracts, and entries. */
export async function machines(typed: Typed): Promise<Candidate[]> {
  return (
    await Promise.all([
      namesOf(objectsOf(typed.api, 'computecontracts'), { fields: UNFINISHED }),
      entries(typed),
    ])
  ).flat();
}

/** `NAME:`, to which the path is then added. */
export async function machinePlaces(typed: Typed): Promise<Candidate[]> {
  return between('', await machines(typed), ':');
}

export async function clusterLabels(typed: Typed): Promise<Candidate[]> {
  return between('cluster/', await clusters(typed));
}

/** One name for each kind: its plural where that fits, and a short one before a long one. */
export async function kinds({ api, word }: Typed): Promise<Candidate[]> {
  // The schemas know the kinds too, but take several times as long to load.
  const all = await servedKinds(api).catch(async () => (await import('../../kinds/all.ts')).KINDS);
  return all.flatMap(({ kind, plural, shortNames }) => {
    const names = [...shortNames.filter((name) => name.endsWith('s')), plural, ...shortNames];
    return names
      .filter((name) => name.startsWith(word))
      .slice(0, 1)
      .map((name) => ({ word: name, about: kind }));
  });
}

/** `KIND/NAME`, once the slash has been typed. */
export async function labels({ api, word }: Typed): Promise<Candidate[]> {
  const [kind, name] = word.split('/');
  return name === undefined ? [] : between(`${kind}/`, await objectsOfKind(api, kind));
}

/** The names of the kind that the first argument gave. */
export function namesOfKind({ api, args }: Typed): Promise<Candidate[]> {
  return objectsOfKind(api, args[0]);
}

export async function guests({ api }: Typed): Promise<Candidate[]> {
  return (await salesOf(api)).items.map(({ name, renter }) => ({ word: name, about: renter.did }));
}

export async function secrets({ api }: Typed): Promise<Candidate[]> {
  const { items } = await api.json<{ items: SecretSummary[] }>(api.local('secrets'));
  return items.map(({ name }) => ({ word: name }));
}

export async function members({ api }: Typed): Promise<Candidate[]> {
  const { items } = await api.json<{ items: MemberSummary[] }>(api.local('members'));
  return items.map(({ did, handle = did, standing }) => ({ word: handle, about: standing }));
}

const idOf = ({ id, expiresAt }: Grant) => ({ word: id, about: `until ${expiresAt}` });

export async function ownKubeconfigs({ api }: Typed): Promise<Candidate[]> {
  return (await api.json<{ items: Grant[] }>(`${LOCAL_API}/kubeconfigs`)).items.map(idOf);
}

export async function clusterKubeconfigs({ api, args: [cluster = ''] }: Typed): Promise<Candidate[]> {
  return (await listKubeconfigs(api, cluster)).items.map(idOf);
}

/** For a list with commas. */
export function profiles(known: readonly string[] = PROFILES): Offer {
  return async ({ word }) => {
    const earlier = word.split(',').slice(0, -1);
    return known
      .filter((each) => !earlier.includes(each))
      .map((each) => ({ word: [...earlier, each].join(',') }));
  };
}
