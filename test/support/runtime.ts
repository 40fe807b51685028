import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import * as z from 'zod';
import { commonStatus } from '../../src/kinds/fields.ts';
import { defineKind } from '../../src/kinds/kind.ts';
import { SqliteStore } from '../../src/store/sqlite-store.ts';
import { FakeClock } from './clock.ts';
import { log } from './log.ts';
import { scratch } from './scratch.ts';

export const Widget = defineKind({
  kind: 'Widget',
  plural: 'widgets',
  description: 'A kind for tests.',
  fields: {
    spec: z
      .strictObject({
        size: z.int().default(1),
        color: z.string().optional(),
        tags: z.array(z.string()).optional(),
      })
      .prefault({}),
    status: z.strictObject({ ...commonStatus, phase: z.string().optional() }).prefault({}),
  },
  columns: { Size: ({ spec }) => spec.size },
});

export const ME = { manager: 'me' };
export const key = (name, namespace = 'default') => ({ namespace, name });
export const draft = (name, spec = {}, metadata = {}) => ({ metadata: { ...key(name), ...metadata }, spec });

/** A real store and a fake clock, which last as long as the test. */
export function testRuntime() {
  const dir = scratch();
  const clock = new FakeClock();
  const store = new SqliteStore(join(dir, 'store.db'), clock);
  onTestFinished(() => store.close());
  return { store, clock, log, dir };
}

/** Lets commits, and the passes that they cause, run out: each takes one turn of the event loop. */
export async function quiet() {
  for (let turns = 0; turns < 40; turns++) await turn();
}
