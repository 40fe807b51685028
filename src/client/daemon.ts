import { hasReason } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import { type DaemonInfo, type Finding, LOCAL_API } from '../kinds/local-api.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import { type Api, errorOf } from './api.ts';

export type DaemonStatus = DaemonInfo & { components: Component[] };

/** Undefined if no daemon runs. None is started, unless `start` is set. */
export function daemonStatus(api: Api, { start = false } = {}): Promise<DaemonStatus | undefined> {
  return api.json<DaemonStatus>(`${LOCAL_API}/status`, { passive: !start }).catch(unlessAbsent);
}

/** The health checks that fail. A daemon from before there were any has none. */
export async function failingChecks(api: Api): Promise<Finding[]> {
  try {
    return (await api.json<Finding[]>(`${LOCAL_API}/health`, { passive: true })).filter(
      ({ problem }) => problem,
    );
  } catch (error) {
    if (hasReason(error, 'NotFound')) return [];
    throw error;
  }
}

/** Builds and installs what the settings need. Throws, with the fix, if they cannot work on this host. */
export async function prepareFor(
  api: Api,
  settings: MarketSettings,
  onProgress: (message: string) => void,
): Promise<void> {
  type Line = { type: 'PROGRESS'; message: string } | { type: 'ERROR'; object: unknown };
  const { values } = await api.lines<Line>(`${LOCAL_API}/prepare`, { method: 'POST', body: settings });
  for await (const line of values) {
    if (line.type === 'ERROR') throw errorOf(line.object);
    onProgress(line.message);
  }
}

/** Applies the settings, and makes the daemon stay when idle. */
export function bringUp(api: Api, settings: MarketSettings): Promise<DaemonInfo> {
  return api.json(`${LOCAL_API}/up`, { method: 'POST', body: settings });
}

/** Resolves once the daemon has gone. Unless `keep` is set, it refuses while any contract is unfinished. */
export async function bringDown(api: Api, keep: boolean): Promise<void> {
  try {
    const { values } = await api.lines(`${LOCAL_API}/down`, {
      method: 'POST',
      body: { keep },
      passive: true,
    });
    await values[Symbol.asyncIterator]().next();
  } catch (error) {
    unlessAbsent(error);
  }
}

function unlessAbsent(error: unknown): undefined {
  if (!hasReason(error, 'NoDaemon', 'Disconnected')) throw error;
}
