import { LOCAL_API } from '../kinds/local-api.ts';
import type { UsageReport } from '../market/usage-reader.ts';
import type { Unit } from '../market/usage.ts';
import { type Api, errorOf } from './api.ts';

export interface UsageOptions {
  since?: Date;
  /** Default, and at the latest: now. */
  until?: Date;
  by?: Unit;
  peers?: string[];
}

type Line =
  | { type: 'PROGRESS'; verified: number }
  | { type: 'REPORT'; report: UsageReport }
  | { type: 'ERROR'; object: unknown };

/** What the daemon's accounts rented and sold. While that takes long, `onProgress` hears how many rentals are verified. */
export async function usageOf(
  api: Api,
  options: UsageOptions,
  onProgress: (verified: number) => void,
): Promise<UsageReport> {
  const { values } = await api.lines<Line>(`${LOCAL_API}/usage`, { method: 'POST', body: options });
  for await (const line of values) {
    if (line.type === 'REPORT') return line.report;
    if (line.type === 'ERROR') throw errorOf(line.object);
    onProgress(line.verified);
  }
  throw errorOf();
}
