import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { scratch } from '../../../test/support/scratch.ts';
import { command } from '../command.ts';
import { program } from '../program.ts';
import { complete } from './complete.ts';

let home;
beforeEach(() => {
  home = join(scratch(), 'home');
  vi.stubEnv('TENDER_HOME', home);
  return () => vi.unstubAllEnvs();
});

async function offered(line, tree = program) {
  const words = line.split(' ');
  const { candidates, files } = await complete(tree, words.slice(0, -1), words.at(-1));
  return [...candidates.map(({ word }) => word), ...(files ? ['FILES'] : [])].join(' ');
}

test.each([
  ['ss', 'ssh ssh-config'],
  ['_', ''],
  ['-n other cluster st', 'stop start'],
  ['help cluster kubeconfigs', 'kubeconfigs'],
  ['invite --for list re', 'revoke remove'],
  ['run --ho', '--hold'],
  ['get --nam', '--namespace'],
  ['get bids -o ', 'json yaml'],
  ['get bids -wo ', 'json yaml'],
  ['get -ojson contr', 'contracts'],
  ['get bids --output=y', '--output=yaml'],
  ['get cl', 'clusters claims clusterlinks'],
  ['image build base ', 'node full'],
  ['up --profile network,b', 'network,bidder'],
  ['login a.test --profile ', 'requester bidder'],
  ['apply -f ', 'FILES'],
  ['run --user-data=', 'FILES'],
  ['restore ', 'FILES'],
  ['restore a ', ''],
  ['run --name ', ''],
  ['run -- ls --h', ''],
  ['ssh ', ''],
  ['-n No/Good ssh ', ''],
  ['nonsense --x ', ''],
])('with no daemon, "tender %s" is completed with "%s", and none is started', async (line, words) => {
  expect(await offered(line)).toBe(words);
  expect(existsSync(home)).toBe(false);
});

test('a name that a shell could take for more than text is not offered', async () => {
  const names = ['$(id)', '`id`', 'a b', 'a\nb', 'a;b', '*', '~', '=id', '\u001b[2J', 'web/front-1.a'];
  const tree = command('tree', '', {})
    .argument('<name>')
    .offer(async () => names.map((word) => ({ word })));
  expect(await offered('', tree)).toBe('web/front-1.a');
});
