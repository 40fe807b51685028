import { TenderError } from '../host/errors.ts';
import { API_VERSION, apiPath } from '../kinds/names.ts';
import type { Api } from './api.ts';
import type { KindName } from './objects.ts';

const INSIDE_A_CLUSTER = /^(pod|deployment|daemonset|statefulset|job|cronjob|service|configmap)s?$/;

interface Discovery {
  resources: { name: string; singularName: string; kind: string; shortNames: string[] }[];
}

/** The kind that a person means by a word such as `contracts`, `ComputeVM` or `bid`. */
export async function kindNamed(api: Api, word: string): Promise<KindName & { kind: string }> {
  const wanted = word.toLowerCase().replace(/\.socialweb\.computer$/, '');
  const known: string[] = [];
  for (const apiVersion of [API_VERSION, 'v1']) {
    for (const { name, singularName, kind, shortNames } of (await api.json<Discovery>(apiPath(apiVersion)))
      .resources) {
      if (name.includes('/')) continue;
      if ([name, singularName, ...shortNames].includes(wanted)) return { apiVersion, plural: name, kind };
      known.push(name);
    }
  }
  throw new TenderError('Invalid', `there is no kind "${word}"`, {
    next: INSIDE_A_CLUSTER.test(wanted)
      ? 'Ask the cluster with kubectl. To see why its pods wait: tender why cluster/NAME'
      : `The kinds are: ${known.join(', ')}.`,
  });
}
