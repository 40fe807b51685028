// The commands in docs/guides/, word for word.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { canRunNodes } from '../support/cluster.ts';
import { canRun } from '../support/guests.ts';
import { expectGuideToWork, guide } from '../support/guide.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { startKubeApiServer } from '../support/kube-apiserver.ts';
import { sharedCache } from '../support/kubernetes.ts';
import { checkout, newUser } from '../support/tender.ts';
import { noVault, startVault } from '../support/vault-server.ts';

const env = sharedCache;
const followed = [];

function testGuide(name, canFollow, setUp = async () => [{ reader: newUser({ env }) }]) {
  followed.push(`${name}.md`);
  test.runIf(canFollow)(`the guide ${name}`, async () => expectGuideToWork(guide(name), ...(await setUp())));
}

async function threeHosts() {
  const hosts = await makeHosts();
  const [server, box, laptop] = [
    await hosts.host(),
    await hosts.hostBehindNat(),
    await hosts.hostBehindNat(),
  ];
  return [server, box, laptop].map((host) => host.newUser({ env }));
}

for (const name of ['rent', 'declare', 'library', 'troubleshooting']) testGuide(name, true);

testGuide('clusters', canRunNodes, async () => [
  { reader: newUser({ env: { ...process.env, ...env } }) },
  { kubectl: await ensureProgram('kubectl') },
]);

testGuide('sell', canMakeHosts() && (await canRun(qemuDriver)), async () => {
  const [box, , laptop] = await threeHosts();
  return [{ 'the box': box, "Ann's laptop": laptop }];
});

testGuide('market', canMakeHosts(), async () => {
  const [server, box, laptop] = await threeHosts();
  return [{ 'the server': server, 'the box': box, "Ann's laptop": laptop }];
});

testGuide('scale-out', !noVault, async () => {
  const kube = await startKubeApiServer();
  onTestFinished(() => kube.stop());
  const vault = await startVault();
  onTestFinished(() => vault.close());
  return [
    { reader: newUser({ env: { ...env, ...vault.asRoot(), KUBECONFIG: kube.kubeconfig } }) },
    { kubectl: await ensureProgram('kubectl'), vault: vault.program },
  ];
});

test('every guide is followed', () => {
  expect(readdirSync(join(checkout, 'docs/guides')).toSorted()).toEqual(followed.toSorted());
});

test.each([
  ['a command that fails', '```sh\nfalse\ntrue\n```'],
  ['a command that should fail and does not', '```sh\ntrue # fails\n```'],
  ['other output', '```sh\necho a\necho b\n```\n```text\na ... b\n```'],
])('a guide is wrong that has %s', async (_, text) => {
  await expect(expectGuideToWork(text, { reader: newUser() })).rejects.toThrow(/expected/);
});
