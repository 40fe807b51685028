import { toBytes } from '@atcute/cbor';
import { type Clock, timestamp } from '../../host/clock.ts';
import { Turns } from '../../host/turns.ts';
import type { Database } from '../../store/database.ts';
import { type Head, signCommit, writeCar } from '../commit.ts';
import type { EventLog } from '../firehose/event-log.ts';
import { newTid } from '../records.ts';
import { invalidRequest, XrpcError } from '../xrpc.ts';
import type { Keyring } from './keyring.ts';
import type { RepoStore } from './repo-store.ts';
import { editTree } from './tree.ts';
import { type Operation, planWrites, type RecordWrite } from './writes.ts';

/** Relays refuse a commit event whose blocks come to more. */
const MAX_COMMIT_BYTES = 2_000_000;

interface Parts {
  db: Database;
  repos: RepoStore;
  events: EventLog;
  keyring: Keyring;
  clock: Clock;
}

/** The only writer of repos. Each commit is stored together with its firehose event. */
export class Committer {
  readonly #parts: Parts;
  readonly #turns = new Turns();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Starts an empty repo. `register` runs in the same transaction. */
  async create(did: string, register: () => void): Promise<void> {
    const { save } = await this.#prepare(did, undefined, []);
    await this.#parts.db.write(() => {
      register();
      save();
    });
  }

  /** Resolves once the commit is on disk. Writes that alter nothing make no commit. */
  commit(
    did: string,
    writes: readonly RecordWrite[],
    swapCommit?: string,
  ): Promise<{ cid: string; rev: string } | undefined> {
    const { db, repos } = this.#parts;
    return this.#turns.take(did, async () => {
      const previous = repos.head(did);
      if (swapCommit !== undefined && swapCommit !== previous?.cid) {
        throw new XrpcError(400, 'InvalidSwap', 'the repo has changed');
      }
      const operations = planWrites(writes, (collection, rkey) => repos.record(did, collection, rkey)?.cid);
      if (operations.length === 0) return undefined;
      const { cid, rev, save } = await this.#prepare(did, previous, operations);
      await db.write(save);
      return { cid, rev };
    });
  }

  /** Runs `read` while no commit to the repo is under way. */
  between<T>(did: string, read: () => Promise<T>): Promise<T> {
    return this.#turns.take(did, read);
  }

  async #prepare(did: string, previous: Head | undefined, operations: readonly Operation[]) {
    const { repos, events, keyring, clock } = this.#parts;
    const edits = operations.map(({ path, block }) => ({ path, cid: block?.cid ?? null }));
    const tree = await editTree((cid) => repos.node(did, cid), previous?.data ?? null, edits);
    const revision = { did, rev: newTid(clock, previous?.rev), data: tree.root };
    const commit = await signCommit(revision, await keyring.signingKey(did));

    const records = operations.flatMap(({ block }) => block ?? []);
    const car = await writeCar(commit, [...tree.added, ...tree.proof, ...records]);
    if (car.length > MAX_COMMIT_BYTES) throw invalidRequest(`the commit is over ${MAX_COMMIT_BYTES} bytes`);
    const body = {
      repo: did,
      commit: { $link: commit.cid },
      rev: commit.rev,
      since: previous?.rev ?? null,
      prevData: previous && { $link: previous.data },
      ops: operations.map(describe),
      blocks: toBytes(car),
      time: timestamp(clock.now()),
      // No longer used, but still required.
      rebase: false,
      tooBig: false,
      blobs: [],
    };
    const save = () => {
      repos.save(commit, tree, operations);
      events.append({
        type: '#commit',
        did,
        collections: operations.map(({ collection }) => collection),
        body,
      });
    };
    return { cid: commit.cid, rev: commit.rev, save };
  }
}

function describe({ path, block, prev }: Operation): object {
  if (!block) return { action: 'delete', path, cid: null, prev: { $link: prev } };
  const cid = { $link: block.cid };
  return prev ? { action: 'update', path, cid, prev: { $link: prev } } : { action: 'create', path, cid };
}
