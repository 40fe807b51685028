// The near process of the tunnel's benchmark. It starts the others, and sends its own parent the figures.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:http2';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND, systemClock } from '../src/host/clock.ts';
import { guardedHttp } from '../src/net/http.ts';
import { TunnelClient } from '../src/net/tunnel/client.ts';
import { SESSION_WINDOW, sessionOptions } from '../src/net/tunnel/wire.ts';
import { type Figure, medians } from './measure.ts';
import {
  BARE_KEY,
  BARE_TLS,
  count,
  dawdle,
  MiB,
  nameOnly,
  PORTS,
  RENTER,
  residentMiB,
  SELLER,
  source,
  TRANSFER,
} from './tunnel-ends.ts';

const ROUNDS = 9;
const OTHERS = 4;

type Open = (port: number) => Promise<Duplex>;

async function download(open: Open): Promise<number> {
  return count((await open(PORTS.source)).end());
}

async function upload(open: Open): Promise<number> {
  return Number(await text(source(TRANSFER).pipe(await open(PORTS.sink))));
}

/** In MiB/s, over all `streams` together. */
async function speed(open: Open, transfer: typeof download, streams = 1): Promise<number> {
  const began = performance.now();
  const sizes = await Promise.all(Array.from({ length: streams }, () => transfer(open)));
  if (sizes.some((size) => size !== TRANSFER)) throw new Error(`${sizes} of ${TRANSFER} bytes arrived`);
  return (streams * TRANSFER) / MiB / ((performance.now() - began) / SECOND);
}

/** Runs `measure` beside a stream that is flooded from both ends and hardly read at either. */
async function besideSlow<T>(open: Open, measure: () => Promise<T>): Promise<T> {
  const slow = await open(PORTS.slow);
  try {
    dawdle(slow);
    // Until its windows are full, it is not slow.
    await sleep(200);
    const result = await measure();
    if (slow.destroyed) throw new Error('the slow stream broke');
    return result;
  } finally {
    slow.destroy();
  }
}

async function throughput(open: Open, bare: Open, exposed: Open): Promise<Figure[]> {
  const speeds = await medians(ROUNDS, {
    down: () => speed(open, download),
    bareDown: () => speed(bare, download),
    up: () => speed(open, upload),
    bareUp: () => speed(bare, upload),
    exposed: () => speed(exposed, download),
    alone: () => speed(open, download, OTHERS),
    beside: () => besideSlow(open, () => speed(open, download, OTHERS)),
  });
  const figure = (what: string, value: number, floor: number, of: string, share: number): Figure => ({
    what,
    value,
    unit: 'MiB/s',
    floor: { value: floor, of },
    target: floor * share,
    moreIsBetter: true,
  });
  return [
    figure('the tunnel, from a guest', speeds.down, speeds.bareDown, 'bare HTTP/2 over TLS', 0.5),
    figure('the tunnel, to a guest', speeds.up, speeds.bareUp, 'bare HTTP/2 over TLS', 0.5),
    {
      what: 'the tunnel, from a guest behind an ingress',
      value: speeds.exposed,
      unit: 'MiB/s',
      floor: { value: speeds.down, of: 'with no ingress' },
      moreIsBetter: true,
    },
    figure(`${OTHERS} streams beside a slow one`, speeds.beside, speeds.alone, 'without it', 0.8),
  ];
}

/** Of each process that `sizes` names. */
async function growth(open: Open, sizes: Record<string, () => number | Promise<number>>): Promise<Figure[]> {
  const resident = () => Promise.all(Object.values(sizes).map(async (size) => size()));
  (await open(PORTS.sink)).end().resume();
  const before = await resident();
  const after = await besideSlow(open, () => sleep(10 * SECOND).then(resident));
  return Object.keys(sizes).map((end, index) => ({
    what: `${end}'s memory, 10 s into a slow stream`,
    value: after[index]!,
    unit: 'MiB',
    floor: { value: before[index]!, of: 'before it' },
    target: before[index]! + 16,
  }));
}

function replyOf<T>(child: ChildProcess): Promise<T> {
  return once(child, 'message', { signal: AbortSignal.timeout(60 * SECOND) }).then(([reply]) => reply as T);
}

function residentOf(child: ChildProcess): Promise<number> {
  child.send('resident');
  return replyOf(child);
}

async function measure(): Promise<Figure[]> {
  const ingress = fork(join(import.meta.dirname, 'tunnel-ingress.ts'));
  const seller = fork(join(import.meta.dirname, 'tunnel-seller.ts'), [await replyOf<string>(ingress)]);
  const { url, exposedUrl, bareUrl } =
    await replyOf<Record<'url' | 'exposedUrl' | 'bareUrl', string>>(seller);
  const http = guardedHttp(['127.0.0.1']);
  const client = new TunnelClient({ http, identity: nameOnly(RENTER), clock: systemClock });
  const session = connect(bareUrl, {
    ...BARE_TLS,
    ...sessionOptions,
    pskCallback: () => ({ identity: 'bench', psk: BARE_KEY }),
    checkServerIdentity: () => undefined,
  });
  try {
    await once(session, 'connect');
    session.setLocalWindowSize(SESSION_WINDOW);
    const open: Open = (port) => client.open({ url, peer: SELLER, receipt: 'bench', port });
    const exposed: Open = (port) => client.open({ url: exposedUrl, peer: SELLER, receipt: 'bench', port });
    const bare: Open = async (port) => session.request({ ':method': 'POST', ':path': `/${port}` });
    // First, since the memory that transfers leave free would hide any growth.
    const memory = [
      ...(await growth(open, { renter: residentMiB, seller: () => residentOf(seller) })),
      ...(await growth(exposed, { ingress: () => residentOf(ingress) })),
    ];
    return [...(await throughput(open, bare, exposed)), ...memory];
  } finally {
    session.destroy();
    client.close();
    http.close();
    seller.disconnect();
    ingress.disconnect();
  }
}

process.send?.(await measure());
