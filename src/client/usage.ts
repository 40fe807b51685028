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

/** What the daemon's accounts rented and sold, by the signed records. */
export async function usageOf(api: Api, options: UsageOptions): Promise<UsageReport> {
  type Line = { type: 'REPORT'; report: UsageReport } | { type: 'ERROR'; object: unknown };
  const line = await api.json<Line | undefined>(`${LOCAL_API}/usage`, { method: 'POST', body: options });
  if (line?.type === 'REPORT') return line.report;
  throw errorOf(line?.object);
}
