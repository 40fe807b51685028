import * as CAR from '@atcute/car';
import { decode, encode, fromBytes, toBytes } from '@atcute/cbor';
import * as CID from '@atcute/cid';
import { type Commit, isCommit } from '@atcute/repo';
import { TenderError } from '../host/errors.ts';
import type { Directory } from './directory.ts';
import { type SigningKey, verifySignature } from './keys.ts';
import { type Block, toBlock } from './records.ts';

/** A state of a repo: its revision, and the CID of the root of its tree. */
export interface Revision {
  did: string;
  rev: string;
  data: string;
}

/** A signed commit, and what it says. */
export interface Head extends Revision, Block {}

export async function signCommit({ did, rev, data }: Revision, key: SigningKey): Promise<Head> {
  const unsigned = { did, version: 3, data: { $link: data }, rev, prev: null };
  return { did, rev, data, ...toBlock({ ...unsigned, sig: toBytes(await key.sign(encode(unsigned))) }) };
}

/** A CAR file whose root is `commit`. */
export async function writeCar(commit: Block, blocks: Iterable<Block>): Promise<Buffer<ArrayBuffer>> {
  const distinct = new Map([commit, ...blocks].map(({ cid, bytes }) => [cid, bytes]));
  const entries = [...distinct].map(([cid, data]) => ({ cid: CID.fromString(cid).bytes, data }));
  const chunks: Uint8Array[] = [];
  for await (const chunk of CAR.writeCarStream([{ $link: commit.cid }], entries)) chunks.push(chunk);
  return Buffer.concat(chunks);
}

/** The commit at the root of a CAR file. Throws `InvalidCommit` unless `did` signed it. */
export async function verifyCommit(directory: Directory, did: string, car: Uint8Array): Promise<Head> {
  const commit = rootCommit(car);
  if (commit?.did !== did) throw new TenderError('InvalidCommit', `the archive holds no commit by ${did}`);
  const { sig, ...unsigned } = commit;
  for (const fresh of [false, true]) {
    const key = await directory.signingKey(did, { fresh });
    if (key && (await verifySignature(key, encode(unsigned), fromBytes(sig)))) {
      return { did, rev: commit.rev, data: commit.data.$link, ...toBlock(commit) };
    }
  }
  throw new TenderError('InvalidCommit', `the commit was not signed by ${did}`);
}

function rootCommit(car: Uint8Array): Commit | undefined {
  try {
    const archive = CAR.fromUint8Array(car);
    for (const { cid, bytes } of archive) {
      if (CID.toString(cid) !== archive.roots[0]?.$link) continue;
      const root: unknown = decode(bytes);
      // This throws for what does not encode again, which could not be checked against its signature.
      if (isCommit(root) && toBlock(root)) return root;
    }
  } catch {
    // A malformed archive holds no commit.
  }
  return undefined;
}
