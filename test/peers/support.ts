import { IdResolver } from '@atproto/identity';
import { blocksToCarFile, readCarWithRoot } from '@atproto/repo';

export const NOTE = 'com.example.note';

/** Use only its `did` half: a handle is looked up in DNS. Without `plcUrl` it would ask the public directory. */
export const resolverOf = ({ plcUrl }) => new IdResolver({ plcUrl });

export const note = (text) => ({ $type: NOTE, text });

export const create = (rkey) => ({ action: 'create', collection: NOTE, rkey, value: note(rkey) });
export const update = (rkey) => ({ action: 'update', collection: NOTE, rkey, value: note(`${rkey} again`) });
export const remove = (rkey) => ({ action: 'delete', collection: NOTE, rkey });

export const keys = (count) => Array.from({ length: count }, (_, index) => `key${index}`);

/** A copy of `bytes` in which one letter of `text` has changed. */
export function garbled(bytes, text) {
  const copy = Buffer.from(bytes);
  const at = copy.lastIndexOf(text);
  if (at < 0) throw new Error(`${text} is not there`);
  copy[at] ^= 1;
  return copy;
}

/** A CAR file after `edit`, which may return a new root. Every block still matches its CID. */
export async function edited(car, edit) {
  const { root, blocks } = await readCarWithRoot(car);
  return blocksToCarFile((await edit(blocks, root)) ?? root, blocks);
}
