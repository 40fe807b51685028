import { hasReason } from '../host/errors.ts';
import { MAX_COMPARED, type Reading } from '../kinds/clocks.ts';
import { LOCAL_API } from '../kinds/local-api.ts';
import type { Api } from './api.ts';

/** Compares our clock with our PDS's and those of `peers`. With no `peers`: with every outside server's and known peer's. */
export async function readClocks(api: Api, peers?: string[]): Promise<Reading[]> {
  const body = { peers: peers && [...new Set(peers)].slice(0, MAX_COMPARED) };
  try {
    return (await api.json<{ items: Reading[] }>(`${LOCAL_API}/clocks`, { method: 'POST', body })).items;
  } catch (error) {
    // From a daemon that was started before an upgrade.
    if (hasReason(error, 'NotFound')) return [];
    throw error;
  }
}
