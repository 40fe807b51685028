// `npm run bench -- NAME...` runs only those parts.

import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { api } from './api.ts';
import { breadth } from './breadth.ts';
import { clusters } from './clusters.ts';
import { webConsole } from './console.ts';
import { gateway } from './gateway.ts';
import { growth, longGrowth } from './growth.ts';
import { show } from './measure.ts';
import { pods } from './pods.ts';
import { renting } from './rent.ts';
import { scaler } from './scaler.ts';
import { startup } from './startup.ts';
import { streams } from './streams.ts';
import { throughput } from './throughput.ts';
import { tunnel } from './tunnel.ts';
import { vms } from './vms.ts';

const PARTS = {
  startup,
  renting,
  vms,
  clusters,
  pods,
  scaler,
  streams,
  tunnel,
  api,
  throughput,
  breadth,
  growth,
  'long-growth': longGrowth,
  console: webConsole,
  gateway,
};

const wanted = process.argv.slice(2);
const dir = mkdtempSync(join(tmpdir(), 'tender-bench-'));
console.log(`Medians on ${availableParallelism()} x ${cpus()[0]?.model}, Node ${process.versions.node}\n`);
try {
  for (const [name, measure] of Object.entries(PARTS)) {
    if (wanted.length === 0 || wanted.includes(name)) show(await measure(dir));
  }
} finally {
  rmSync(dir, { recursive: true, force: true });
}
