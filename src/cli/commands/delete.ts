import type { Api } from '../../client/api.ts';
import { kindNamed } from '../../client/kinds.ts';
import { Objects } from '../../client/objects.ts';
import { action, command } from '../command.ts';
import { badInput } from '../failure.ts';
import { print } from '../output.ts';
import { objectName } from '../parse.ts';
import { Progress } from '../progress.ts';

export const remove = command('delete', 'Delete objects, and wait until they and their machines are gone', {
  'Release a machine and forget its contract': 'tender delete contract dev',
})
  .argument('<kind>', 'such as contract or bidder; or KIND/NAME')
  .argument('[name...]')
  .action(action(deleteNamed));

async function deleteNamed(api: Api, first: string, [second, ...more]: string[]) {
  const { kind: word, name } = objectName(first, second);
  if (name === undefined) throw badInput('say which one to delete', `To see them: tender get ${word}`);
  const kind = await kindNamed(api, word);
  const objects = new Objects(api, kind);
  // All are looked up first, so that one wrong name deletes nothing.
  const found = await Promise.all([name, ...more].map((each) => objects.get(each)));
  const deletions = found.map(async (object) => {
    const progress = new Progress();
    await objects.delete(object, progress.object).finally(() => progress.settle());
    print(`deleted ${kind.kind.toLowerCase()}/${object.metadata.name}`);
  });
  await Promise.all(deletions);
}
