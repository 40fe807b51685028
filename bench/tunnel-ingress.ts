// The middle process of the tunnel's benchmark.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { systemClock } from '../src/host/clock.ts';
import { startIngress } from '../src/net/ingress/ingress.ts';
import { listen } from '../src/net/listen.ts';
import { residentMiB } from './tunnel-ends.ts';

const dir = mkdtempSync(join(tmpdir(), 'tender-bench-'));
process.once('exit', () => rmSync(dir, { recursive: true }));

const listener = await listen({ host: '127.0.0.1', port: 0 });
listener.serve(
  await startIngress({
    url: listener.url,
    file: join(dir, 'registrations.json'),
    clock: systemClock,
    log: pino({ level: 'warn' }),
    maxRegistrations: 1,
    listen: (port) => listen({ host: '127.0.0.1', port }),
    verify: async () => {},
    admits: async () => true,
  }),
);

process.on('message', () => process.send?.(residentMiB())).once('disconnect', () => process.exit());
process.send?.(listener.url);
