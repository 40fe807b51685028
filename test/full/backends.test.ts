import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { systemClock } from '../../src/host/clock.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { Bidder } from '../../src/kinds/parties.ts';
import { SqliteStore } from '../../src/store/sqlite-store.ts';
import { newUser } from '../support/tender.ts';

const AUTO = ['namespace', 'firecracker', 'qemu'];
const specs = async (user) => (await user.json('get bidders')).items.map(({ spec }) => spec);

test('a home from before there were several backends keeps its guests, and rents as it did', async () => {
  const user = newUser();
  await user.ok('run --hold --name old -- touch kept');
  await user.ok('down --keep');
  // These are the only fields that such a rental has gained since.
  const store = new SqliteStore(join(user.home, 'store.db'), systemClock);
  const [[bidder], [bid]] = [(await store.list(Bidder)).items, (await store.list(Bid)).items];
  const ofStatus = { manager: 'test', subresource: 'status' };
  await store.patch(Bidder, bidder.metadata, { spec: { backends: null } }, { manager: 'test' });
  await store.patch(Bidder, bidder.metadata, { status: { backends: null, fence: null } }, ofStatus);
  await store.patch(Bid, bid.metadata, { status: { backend: null } }, ofStatus);
  store.close();

  await user.ok('run --hold --name new');
  expect(await specs(user)).toMatchObject([{ backends: AUTO }]);
  expect((await user.json('get namespacevms')).items).toHaveLength(2);
  await user.ok('ssh old -- test -e kept');
});

test('up sets the backend and the fence, or refuses and changes nothing, and guests run on', async () => {
  const user = newUser({ env: { TENDER_QEMU: '/nowhere/qemu' } });
  await user.ok('run --hold --name dev');
  expect(await user.tender('up --backend qemu --bidders 2')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^(\.\.\. .*\n)*tender: the qemu backend cannot work here: .+\n  .+/),
  });
  expect(await specs(user)).toMatchObject([{ backends: AUTO }]);

  await user.ok('up --backend namespace --allow 192.168.7.0/24 --allow 10.9.8.7');
  await user.ok('up --bidders 2');
  const chosen = { backends: ['namespace'], network: { allow: ['192.168.7.0/24', '10.9.8.7/32'] } };
  expect(await specs(user)).toMatchObject([chosen, chosen]);
  expect((await user.tender('up --warm 1')).stderr).toContain('only VMs are kept warm');
  await user.ok('up --allow none');
  expect((await user.json('get bidder local-1')).status).toMatchObject({
    backends: [{ name: 'namespace' }, { name: 'deno' }],
    fence: { allow: [] },
  });
  await user.ok('ssh dev -- true');
});

test('ssh says why a guest died under it', async () => {
  const user = newUser();
  await user.ok('run --hold --name dev');
  const session = user.tender(['ssh', 'dev', '--', 'sh', '-c', 'echo in; sleep 600']);
  await session.said('in');
  const [id] = readdirSync(join(user.home, 'machines'));
  const { pid } = JSON.parse(readFileSync(join(user.home, 'machines', id, 'process.json'), 'utf8'));
  process.kill(pid, 'SIGKILL');
  expect(await session).toMatchObject({
    code: 125,
    stderr: expect.stringContaining('"dev" is gone: the process that ran the guest ended'),
  });
});
