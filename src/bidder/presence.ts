import { delay, SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { publishHeartbeat } from '../market/offering.ts';
import type { BidderOptions } from './context.ts';

/** How often the wall clock is looked at, since timers stand still while a laptop sleeps and heartbeats go stale. */
const GLANCE = 5 * SECOND;

export async function beat(
  { party, object, runtime: { clock, log } }: BidderOptions,
  signal: AbortSignal,
): Promise<void> {
  const interval = object.spec.heartbeatIntervalSeconds * SECOND;
  for (let last = clock.now(); ;) {
    await delay(clock, Math.min(interval, GLANCE), signal);
    if (signal.aborted) return;
    if (Math.abs(clock.now() - last) < interval) continue;
    try {
      await publishHeartbeat(party);
      last = clock.now();
    } catch (error) {
      log.warn({ error: messageOf(error) }, 'heartbeat failed');
    }
  }
}
