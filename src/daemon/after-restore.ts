import { join } from 'node:path';
import { RESTORED } from '../backup/placing.ts';
import type { Instance, Service } from '../components/service.ts';
import { backoff, type Clock, delay, MINUTE, SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { readIfThere, writeDurably } from '../host/files.ts';
import * as z from '../host/zod.ts';
import type { Component } from '../kinds/component.ts';

const Note = z.object({ restoredAt: z.iso.datetime() });

interface Trader extends Instance {
  /** Ends what its repo shows that it rented or sold, and its objects no longer do. It throws to be called again. */
  endForgotten(restoredAt: number, signal: AbortSignal): Promise<void>;
}

/** Has each of a service's instances square its objects with its repo, once after each restore of the home. */
export function mindingRestores<T extends Component, I extends Trader>(
  service: Service<T, I>,
  componentsDir: string,
  clock: Clock,
): Service<T, I> {
  return {
    ...service,
    async start(context) {
      const { dir, log } = context;
      const note = readIfThere(join(componentsDir, RESTORED));
      const isDue = note !== undefined && readIfThere(join(dir, RESTORED)) !== note;
      const instance = await service.start(context);
      if (!isDue) return instance;

      const stopping = new AbortController();
      const { signal } = stopping;
      const persist = async () => {
        for (let attempt = 0; !signal.aborted; attempt++) {
          try {
            await instance.endForgotten(Date.parse(Note.parse(JSON.parse(note)).restoredAt), signal);
            writeDurably(join(dir, RESTORED), note);
            return log.info({}, 'squared with its repo after a restore');
          } catch (error) {
            if (!signal.aborted) log.warn({ error: messageOf(error) }, 'not yet squared with its repo');
          }
          await delay(clock, backoff(attempt, SECOND, 5 * MINUTE), signal);
        }
      };
      void persist();
      return { ...instance, stop: () => (stopping.abort(), instance.stop()) };
    },
  };
}
