import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { homeOn, startInstalled } from '../support/kube-home.ts';
import { kubectlFor, sharedCache } from '../support/kubernetes.ts';
import { newUser } from '../support/tender.ts';
import { startVault } from '../support/vault-server.ts';

const SLOW = { timeout: 60_000, interval: 200 };

async function backUp(user, name = 'home.tar.gz') {
  await user.ok(`backup ${name}`);
  return join(user.cwd, name);
}

async function goBack(user, archive) {
  await user.ok('down --keep');
  await user.ok(['restore', '--replace', archive]);
  await user.ok('up');
}

const reasons = async (user) =>
  Object.fromEntries(
    (await user.json('get contracts')).items.map(({ metadata, status }) => [metadata.name, status.reason]),
  );

test('backups taken amid rentals restore to homes whose records verify, which leak nothing and rent on', async () => {
  const user = newUser();
  await user.ok('up --bidders 2');
  writeFileSync(join(user.home, 'config.yaml'), 'idleSeconds: 700\n');
  writeFileSync(join(user.cwd, 'token'), 'hush');
  await user.ok('run --hold --name kept --secret /run/token=token');
  const renting = new AbortController();
  const renters = [1, 2, 3].map(async () => {
    while (!renting.signal.aborted) await user.ok('run -- true');
  });
  await expect.poll(user.phases).toContain('Released');
  const archives = [await backUp(user, 'a'), await backUp(user, 'b'), await backUp(user, 'c')];
  renting.abort();
  await Promise.all(renters);
  expect(statSync(archives[0]).mode & 0o777).toBe(0o600);
  expect((await user.tender('restore a')).stderr).toContain('is running in');
  await user.ok('down --release');
  expect((await user.tender('restore a')).stderr).toContain('is not empty');

  for (const archive of archives) {
    const heir = newUser();
    await heir.ok('restore -', { input: readFileSync(archive) });
    expect(readFileSync(join(heir.home, 'config.yaml'), 'utf8')).toBe('idleSeconds: 700\n');
    await heir.ok('up');
    await expect
      .poll(async () => (await heir.phases()).filter((phase) => !/Released|Failed/.test(phase)), SLOW)
      .toEqual([]);
    expect(heir.remains()).toEqual([]);
    expect(await reasons(heir)).toMatchObject({ kept: 'GuestLost' });
    const rented = (await heir.json('get contracts')).items.filter(({ status }) => status.contract?.receipt);
    expect(rented.length).toBeGreaterThan(1);
    for (const { metadata } of rented)
      expect(await heir.ok(`verify ${metadata.name}`)).toContain('vm.terminated');
    expect(await heir.ok('run -- echo again')).toBe('again\n');
    expect(await heir.json('usage')).toMatchObject({ complete: true });
    expect((await heir.json('status')).failing).toEqual([]);
    await heir.ok('down');
  }
});

test('a home that goes back keeps the guests that the backup knows, and ends the others', async () => {
  const user = newUser();
  await user.ok('run --hold --name kept');
  await user.ok('run --hold --name gone');
  await user.ok('ssh kept -- touch /mark');
  const archive = await backUp(user);
  await user.ok('release gone');
  await user.ok('run --hold --name later');
  await goBack(user, archive);
  await expect.poll(() => reasons(user)).toEqual({ kept: 'Held', gone: 'GuestLost' });
  expect(await user.ok('ssh kept -- ls /mark')).toBe('/mark\n');
  expect(readdirSync(join(user.home, 'machines'))).toHaveLength(1);
});

test('in a market whose repos have moved on, a restored renter or seller ends what it has forgotten', async () => {
  const [server, seller, renter] = [newUser(), newUser(), newUser()];
  await server.ok('up --profile network --address 127.0.0.1');
  await seller.ok('join', { input: await server.ok('invite') });
  await seller.ok('up --profile bidder --shared-kernel trusted --cpus 8');
  await renter.ok('join', { input: await seller.ok('invite') });
  await renter.ok('up --profile requester');
  const guests = () => readdirSync(join(seller.home, 'machines')).length;
  const rent = (name) => renter.ok(`run --hold --mem 256M --name ${name}`);
  await rent('kept');
  await rent('gone');

  const renters = await backUp(renter);
  await renter.ok('release gone');
  await rent('forgotten');
  await goBack(renter, renters);
  await expect.poll(guests, SLOW).toBe(1);
  await expect.poll(() => renter.phases()).toEqual(['Released', 'Held']);

  const sellers = await backUp(seller);
  await rent('later');
  await goBack(seller, sellers);
  await expect.poll(() => reasons(renter), SLOW).toMatchObject({ kept: 'Held', later: 'GuestLost' });
  expect(guests()).toBe(1);
  expect(await renter.ok('verify later')).toContain('vm.terminated');
  expect(await renter.ok('ssh kept -- echo here')).toBe('here\n');
  await renter.ok('release kept');

  // The market itself goes back, and a sale loses its receipt.
  const servers = await backUp(server);
  await rent('unrecorded');
  await seller.ok('down --keep');
  await goBack(server, servers);
  const { items } = await seller.json('get bids');
  await seller.ok(`evict ${items.find(({ status }) => status.phase === 'Won').metadata.name}`);
  expect(guests()).toBe(0);
  expect(await renter.ok('run -- echo again')).toBe('again\n');
});

test('a cluster comes back with its data, its images and its kubeconfigs, from a running etcd or a stopped one', async () => {
  const user = newUser({ env: sharedCache });
  mkdirSync(join(user.cwd, 'image'));
  writeFileSync(join(user.cwd, 'image/manifest.json'), '[]');
  execFileSync('tar', ['cf', 'image.tar', '-C', 'image', '.'], { cwd: user.cwd });
  await user.ok('cluster create demo --max-nodes 0 --preload image.tar');
  writeFileSync(join(user.cwd, 'kubeconfig'), await user.ok('cluster kubeconfig demo'));
  const kubectl = await kubectlFor(join(user.cwd, 'kubeconfig'));
  const note = async (name) => {
    await kubectl(`create configmap ${name}`);
    await kubectl(`label configmap ${name} ours=yes`);
  };
  await note('first');
  const running = await backUp(user, 'running');
  await note('second');
  await user.ok('down --release');
  const stopped = await backUp(user, 'stopped');
  expect(await user.ok('backup --no-cluster-data bare')).not.toContain('cluster');

  for (const [archive, names] of [
    [running, ['first']],
    [stopped, ['first', 'second']],
  ]) {
    const heir = newUser({ env: sharedCache });
    expect(await heir.ok(['restore', archive])).toContain('with the data of 1 cluster');
    await heir.ok('cluster start demo');
    expect((await kubectl('get configmaps -l ours -o name')).stdout).toBe(
      names.map((name) => `configmap/${name}\n`).join(''),
    );
    expect(await kubectl('create configmap third')).toMatchObject({ code: 0 });
    expect(readdirSync(join(heir.home, 'images'))).toEqual(readdirSync(join(user.home, 'images')));
    await heir.ok('down --release');
  }
});

test('a home on Kubernetes and Vault is told what its backup lacks, and finds both again', async () => {
  const [kube, vault] = await Promise.all([startInstalled(), startVault()]);
  onTestFinished(() => Promise.all([kube.stop(), vault.close()]));
  const user = await homeOn(kube, { flags: await vault.flags('home') });
  await user.ok('run --name before -- true');
  const { stderr } = await user.tender('backup home.tar.gz');
  expect(stderr).toMatch(/objects are on a Kubernetes API server.*secrets are on a vault server/s);
  await goBack(user, join(user.cwd, 'home.tar.gz'));
  expect(await user.ok('run -- echo again')).toBe('again\n');
});

test('a backup or a restore that cannot be made, or is interrupted, leaves nothing', async () => {
  const [user, heir] = [newUser(), newUser()];
  const refusal = async (args) => (await user.tender(args)).stderr;
  expect(await refusal('backup')).toContain('nothing to back up');
  expect(await refusal('restore absent')).toContain('there is no such file');
  expect(await refusal('restore .')).toContain('it is a folder');
  expect([existsSync(user.home), readdirSync(user.cwd)]).toEqual([false, []]);
  await user.ok('up');
  expect(await user.ok('backup')).toMatch(/^tender-\d{8}T\d{6}Z\.tar\.gz holds/);
  const [name] = readdirSync(user.cwd);
  expect(await refusal(`backup ${name}`)).toContain('add --force');
  expect(await refusal('backup absent/file')).toContain('no such folder');
  await user.ok(`backup --force ${name}`);
  const piped = await user.exec([
    'bash',
    '-c',
    '"$@" backup - | "$@" restore --dry-run -',
    'bash',
    ...user.argv,
  ]);
  expect(piped.stdout).toContain('The backup is whole');

  const restoring = heir.tender('restore -', { input: null });
  restoring.child.stdin.write(readFileSync(join(user.cwd, name)).subarray(0, -100));
  await expect.poll(() => existsSync(join(heir.home, 'restoring/unpacked/components/Pds.port'))).toBe(true);
  restoring.child.kill('SIGINT');
  expect(await restoring).toMatchObject({ code: 1, stderr: expect.stringContaining('interrupted') });
  expect(existsSync(heir.home)).toBe(false);
});
