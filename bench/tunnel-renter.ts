// The near process of the tunnel's benchmark. It starts the far one, and sends its own parent the figures.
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

async function throughput(open: Open, bare: Open): Promise<Figure[]> {
  const speeds = await medians(ROUNDS, {
    down: () => speed(open, download),
    bareDown: () => speed(bare, download),
    up: () => speed(open, upload),
    bareUp: () => speed(bare, upload),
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
    figure(`${OTHERS} streams beside a slow one`, speeds.beside, speeds.alone, 'without it', 0.8),
  ];
}

async function growth(open: Open, seller: ChildProcess): Promise<Figure[]> {
  async function resident() {
    seller.send('resident');
    return { seller: await replyOf<number>(seller), renter: residentMiB() };
  }
  (await open(PORTS.sink)).end().resume();
  const before = await resident();
  const after = await besideSlow(open, () => sleep(10 * SECOND).then(resident));
  return (['renter', 'seller'] as const).map((end) => ({
    what: `${end}'s memory, 10 s into a slow stream`,
    value: after[end],
    unit: 'MiB',
    floor: { value: before[end], of: 'before it' },
    target: before[end] + 16,
  }));
}

function replyOf<T>(child: ChildProcess): Promise<T> {
  return once(child, 'message', { signal: AbortSignal.timeout(60 * SECOND) }).then(([reply]) => reply as T);
}

async function measure(): Promise<Figure[]> {
  const seller = fork(join(import.meta.dirname, 'tunnel-seller.ts'));
  const { url, bareUrl } = await replyOf<{ url: string; bareUrl: string }>(seller);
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
    const bare: Open = async (port) => session.request({ ':method': 'POST', ':path': `/${port}` });
    // First, since the memory that transfers leave free would hide any growth.
    const memory = await growth(open, seller);
    return [...(await throughput(open, bare)), ...memory];
  } finally {
    session.destroy();
    client.close();
    http.close();
    seller.disconnect();
  }
}

process.send?.(await measure());
