import { HOUR } from '../host/clock.ts';
import { Event } from '../kinds/event.ts';
import { Controller } from './controller.ts';
import type { Runtime } from './runtime.ts';

const RETENTION = 24 * HOUR;

/** Deletes each event a day after its last repeat. Kubernetes does the like for its own, so this is for the embedded store. */
export async function expireEvents(runtime: Runtime): Promise<Controller<Event>> {
  const controller = new Controller(runtime, Event, {
    name: 'event-expiry',
    async reconcile({ metadata, lastTimestamp }) {
      const after = Date.parse(lastTimestamp) + RETENTION - runtime.clock.now();
      if (after > 0) return { after };
      // Not if it has happened again meanwhile.
      await runtime.store.delete(Event, metadata, { resourceVersion: metadata.resourceVersion });
    },
  });
  await controller.start();
  return controller;
}
