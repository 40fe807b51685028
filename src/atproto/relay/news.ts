import { BytesWrapper, CidLinkWrapper } from '@atcute/cbor';
import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { verifyCommit } from '../commit.ts';
import type { Directory } from '../directory.ts';
import type { Frame } from '../firehose/frames.ts';
import { Did, Nsid, RecordKey, Tid } from '../syntax.ts';
import { parseReply } from '../xrpc.ts';
import type { News } from './catalog.ts';

const Path = z
  .string()
  .transform((path) => path.split('/'))
  .pipe(z.tuple([Nsid, RecordKey]));
const Commit = z.object({
  repo: Did,
  rev: Tid,
  since: z.string().nullable(),
  prevData: z.instanceof(CidLinkWrapper).optional(),
  blocks: z.instanceof(BytesWrapper),
  ops: z.array(z.object({ action: z.enum(['create', 'update', 'delete']), path: Path })).max(200),
});
const Sync = z.object({ did: Did, rev: Tid });
const Account = z.object({ did: Did, active: z.boolean() });
const Identity = z.object({ did: Did });

/**
 * What a frame means for the catalog. Throws `InvalidReply` or `InvalidCommit` for one that must be dropped;
 * any other error means that it could not be judged yet.
 */
export async function newsOf(directory: Directory, { type, body }: Frame): Promise<News[]> {
  switch (type) {
    case '#commit':
      return [await commitNews(directory, body)];
    case '#sync':
      return [{ kind: 'revision', ...parseReply(Sync, body) }];
    case '#account': {
      const { did, active } = parseReply(Account, body);
      return [{ kind: 'account', active, event: { type, did, body } }];
    }
    case '#identity': {
      const { did } = parseReply(Identity, body);
      directory.forget(did);
      return [{ kind: 'identity', event: { type, did, body } }];
    }
    default:
      return [];
  }
}

async function commitNews(directory: Directory, body: object): Promise<News> {
  const commit = parseReply(Commit, body);
  const { did, rev, data } = await verifyCommit(directory, commit.repo, commit.blocks.buf);
  if (rev !== commit.rev) throw new TenderError('InvalidCommit', 'the event names another revision');
  const ops = commit.ops.map(({ action, path: [collection, rkey] }) => ({ action, collection, rkey }));
  return {
    kind: 'commit',
    revision: { did, rev, data },
    prevData: commit.since === null ? null : commit.prevData?.$link,
    ops,
    event: { type: '#commit', did, collections: ops.map(({ collection }) => collection), body },
  };
}
