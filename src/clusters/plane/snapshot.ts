import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  createReadStream,
  createWriteStream,
  existsSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { connect, type IncomingHttpHeaders } from 'node:http2';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { SECOND } from '../../host/clock.ts';
import { inspectDetached } from '../../host/detached.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import { type Ports, urlAt } from './ports.ts';

// A snapshot is as `etcdctl snapshot save` writes it: etcd's database, and then the SHA-256 of that.

/** In a control plane's folder: the data that its etcd is to start from. */
export const SNAPSHOT = 'snapshot.db';

const DATABASE = 'etcd/member/snap/db';
const SILENCE = 30 * SECOND;
const HASH_BYTES = 32;

/** Writes a snapshot of the control plane in `dir`, running or stopped, to `file`. One that has no data yet gives none. */
export async function saveSnapshot(dir: string, file: string, signal: AbortSignal): Promise<void> {
  const save = (chunks: AsyncIterable<Buffer>) =>
    pipeline(chunks, createWriteStream(file, { mode: 0o600 }), { signal });
  if (inspectDetached(join(dir, 'etcd.process')) === 'Running') return save(checked(askEtcd(dir, signal)));
  if (existsSync(join(dir, DATABASE))) return save(readAtRest(join(dir, DATABASE)));
  if (existsSync(join(dir, SNAPSHOT))) await copyFile(join(dir, SNAPSHOT), file);
}

export function awaitsSnapshot(dir: string): boolean {
  return existsSync(join(dir, SNAPSHOT)) && !existsSync(join(dir, 'etcd'));
}

/** Makes etcd's folder from the snapshot. It appears whole or not at all. */
export async function loadSnapshot(dir: string, etcdctl: string, { etcdPeer }: Ports): Promise<void> {
  const draft = join(dir, 'etcd.new');
  rmSync(draft, { recursive: true, force: true });
  const member = [
    '--name=tender',
    `--initial-cluster=tender=${urlAt(etcdPeer)}`,
    `--initial-advertise-peer-urls=${urlAt(etcdPeer)}`,
  ];
  const args = ['snapshot', 'restore', SNAPSHOT, '--data-dir=etcd.new', ...member];
  await promisify(execFile)(etcdctl, args, { cwd: dir, env: { ETCDCTL_API: '3' } }).catch(
    (error: unknown) => {
      const cause = messageOf(error).trim().split('\n').at(-1);
      throw new TenderError('BadSnapshot', `etcdctl cannot load ${join(dir, SNAPSHOT)}: ${cause}`, {
        next: 'Put a sound snapshot in its place, or delete it to start the cluster empty.',
      });
    },
  );
  renameSync(draft, join(dir, 'etcd'));
  rmSync(join(dir, SNAPSHOT));
}

async function* readAtRest(database: string): AsyncGenerator<Buffer> {
  const { mtimeMs } = statSync(database);
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(database) as AsyncIterable<Buffer>) {
    hash.update(chunk);
    yield chunk;
  }
  if (statSync(database).mtimeMs !== mtimeMs) throw new Error('etcd started meanwhile');
  yield hash.digest();
}

/** One gRPC call, with an empty request, so that a backup needs no program. */
async function* askEtcd(dir: string, signal: AbortSignal): AsyncGenerator<Buffer> {
  const { etcd } = JSON.parse(readFileSync(join(dir, 'ports.json'), 'utf8')) as Ports;
  const [ca, cert, key] = ['etcd-ca.crt', 'etcd-client.crt', 'etcd-client.key'].map((name) =>
    readFileSync(join(dir, 'run', name)),
  );
  const session = connect(urlAt(etcd), { ca, cert, key }).on('error', () => {});
  const silence = setTimeout(() => session.destroy(new Error('etcd does not answer')), SILENCE);
  try {
    const headers = {
      ':method': 'POST',
      ':path': '/etcdserverpb.Maintenance/Snapshot',
      'content-type': 'application/grpc',
      te: 'trailers',
    };
    const call = session.request(headers, { signal });
    let complaint: unknown;
    const heed = (fields: IncomingHttpHeaders) => (complaint ||= fields['grpc-message']);
    call.on('response', heed).on('trailers', heed).end(Buffer.alloc(5));
    let rest = Buffer.alloc(0);
    for await (const chunk of call as AsyncIterable<Buffer>) {
      silence.refresh();
      rest = Buffer.concat([rest, chunk]);
      // A message follows a flag byte and its length.
      while (rest.length >= 5 && rest.length >= 5 + rest.readUInt32BE(1)) {
        const end = 5 + rest.readUInt32BE(1);
        yield blobOf(rest.subarray(5, end));
        rest = rest.subarray(end);
      }
    }
    if (complaint) throw new Error(`etcd says: ${String(complaint)}`);
  } finally {
    clearTimeout(silence);
    session.destroy();
  }
}

/** Field 3 of a SnapshotResponse, whose other fields are numbers or have a length too. */
function blobOf(message: Buffer): Buffer {
  let at = 0;
  const number = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = message.readUInt8(at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  while (at < message.length) {
    const [tag, value] = [number(), number()];
    if (tag >> 3 === 3) return message.subarray(at, at + value);
    if ((tag & 7) === 2) at += value;
  }
  return Buffer.alloc(0);
}

async function* checked(snapshot: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let tail = Buffer.alloc(0);
  for await (const chunk of snapshot) {
    const both = Buffer.concat([tail, chunk]);
    hash.update(both.subarray(0, -HASH_BYTES));
    tail = both.subarray(-HASH_BYTES);
    yield chunk;
  }
  if (!hash.digest().equals(tail)) throw new Error("etcd's snapshot came incomplete");
}
