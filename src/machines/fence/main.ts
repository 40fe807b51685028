// The filter that runs beside QEMU, in the machine's folder. Arguments: the control socket's descriptor, allowed ranges.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { messageOf } from '../../host/errors.ts';
import { nobodyListens } from '../../host/streams.ts';
import { filterFrames, GREETING, SOCKETS } from './filter.ts';
import { parseRange } from './ranges.ts';
import { fenceRules } from './rules.ts';
import type { Ranges } from './verdict.ts';

/** A flood of connections, or a huge routing table, costs at most one part in this many of our time. */
const SURVEY_SHARE = 20;

const [descriptor, ...allowed] = process.argv.slice(2);
const ranges: Ranges = { allow: [], deny: [] };
let freshUntil = 0;

function survey(): void {
  const start = process.uptime();
  ranges.deny = fenceRules().deny.map(parseRange);
  freshUntil = start + (process.uptime() - start) * SURVEY_SHARE;
}

function currentRanges(opens: boolean): Ranges {
  try {
    if (opens && process.uptime() > freshUntil) survey();
    return ranges;
  } catch {
    // Whatever the host's addresses are now, they are among these.
    return { ...ranges, deny: [parseRange('0.0.0.0/0')] };
  }
}

/** A wire is refused, or ends, only once QEMU has gone. */
async function attach(name: string): Promise<Socket> {
  const leave = () => process.exit(0);
  const wire = connect(name);
  await once(wire, 'connect').catch((error: unknown) => {
    if (nobodyListens(error)) leave();
    throw error;
  });
  return wire.on('error', leave).on('close', leave);
}

function serveDriver(driver: Socket): void {
  let request = '';
  driver.on('error', () => {}).on('data', (chunk) => (request += chunk));
  driver.on('end', () => {
    const [greeting, ...cidrs] = request.split(' ');
    if (greeting === GREETING) ranges.allow = cidrs.map(parseRange);
    driver.end(GREETING);
  });
}

async function main(): Promise<void> {
  ranges.allow = allowed.map(parseRange);
  survey();
  const [frames, passed, refusals] = await Promise.all([
    attach(SOCKETS.frames),
    attach(SOCKETS.passed),
    attach(SOCKETS.refusals),
  ]);
  filterFrames({ frames, passed, refusals }, currentRanges);
  createServer({ allowHalfOpen: true }, serveDriver).listen({ fd: Number(descriptor) });
}

main().catch((error: unknown) => {
  console.error(`the network filter failed: ${messageOf(error)}`);
  process.exit(1);
});
