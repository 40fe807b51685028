import { TenderError } from '../host/errors.ts';
import type { Kind } from '../kinds/kind.ts';
import { API_VERSION, apiPath } from '../kinds/names.ts';
import { didYouMean } from '../manifests/suggest.ts';
import type { Api } from './api.ts';

const INSIDE_A_CLUSTER = /^(pod|deployment|daemonset|statefulset|job|cronjob|service|configmap)s?$/;

const API_VERSIONS = [API_VERSION, 'v1'];

type ServedKind = Pick<Kind, 'apiVersion' | 'kind' | 'plural' | 'shortNames'>;

interface Discovery {
  resources: { name: string; kind: string; shortNames: string[] }[];
}

export async function servedKinds(api: Api): Promise<ServedKind[]> {
  return (await Promise.all(API_VERSIONS.map((apiVersion) => kindsIn(api, apiVersion)))).flat();
}

/** The kind that a person means by a word such as `contracts`, `ComputeVM` or `bid`. */
export async function kindNamed(api: Api, word: string): Promise<ServedKind> {
  const wanted = word.toLowerCase().replace(/\.socialweb\.computer$/, '');
  const known: ServedKind[] = [];
  for (const apiVersion of API_VERSIONS) {
    known.push(...(await kindsIn(api, apiVersion)));
    const found = known.find((kind) => namesOf(kind).includes(wanted));
    if (found) return found;
  }
  const all = `The kinds are: ${known.map(({ plural }) => plural).join(', ')}.`;
  throw new TenderError('Invalid', `there is no kind "${word}"`, {
    next: INSIDE_A_CLUSTER.test(wanted)
      ? 'Ask the cluster with kubectl. To see why its pods wait: tender why cluster/NAME'
      : didYouMean(wanted, known.flatMap(namesOf), all),
  });
}

async function kindsIn(api: Api, apiVersion: string): Promise<ServedKind[]> {
  const { resources } = await api.json<Discovery>(apiPath(apiVersion));
  return resources
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, kind, shortNames }) => ({ apiVersion, kind, plural: name, shortNames }));
}

function namesOf({ kind, plural, shortNames }: ServedKind): string[] {
  return [plural, kind.toLowerCase(), ...shortNames];
}
