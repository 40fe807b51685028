import { EventEmitter } from 'node:events';
import type { Resource } from '../kinds/kind.ts';
import type { Load } from './work-queue.ts';

/** A controller that is running. Several may share a name and a kind, as those of two bidders do. */
export interface Worker {
  controller: string;
  kind: string;
  load(): Load;
  objects(): Resource[];
}

export interface Pass {
  controller: string;
  kind: string;
  /** `stale`: the object changed under it, and another pass follows at once. */
  outcome: 'done' | 'stale' | 'failed';
  ms: number;
}

/** What the controllers of one process are doing, for health checks and metrics. */
export class Activity extends EventEmitter<{ pass: [Pass]; status: [now: Resource, before: Resource] }> {
  readonly workers = new Set<Worker>();
}
