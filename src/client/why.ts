import type { Reader, Where } from '../explain/reader.ts';
import type { Resource } from '../kinds/kind.ts';
import { API_VERSION } from '../kinds/names.ts';
import type { Api } from './api.ts';
import { readClocks } from './clocks.ts';
import { daemonStatus } from './daemon.ts';
import { kindNamed } from './kinds.ts';
import { Objects } from './objects.ts';

/** What `explain` reads, through the daemon's API. */
export function readerOf(api: Api): Reader {
  return {
    async list<T extends Resource>(plural: string, { namespace, name }: Where = {}) {
      const kind = { apiVersion: plural === 'events' ? 'v1' : API_VERSION, plural };
      return (await new Objects<T>(api, kind, namespace).list({ name, allWorkspaces: !namespace })).items;
    },
    pluralOf: async (kind) => (await kindNamed(api, kind).catch(() => undefined))?.plural,
    replicas: async () => (await daemonStatus(api))?.replicas,
    clocks: (peers) => readClocks(api, peers),
  };
}
