import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hasInterop, interopDir } from './support/interop.ts';
import { checkout, newUser } from './support/tender.ts';

const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB me@here';

const manifest = (kind, name, spec) =>
  JSON.stringify({ apiVersion: 'socialweb.computer/v1alpha1', kind, metadata: { name }, spec });
const shop = (entry, kind = 'Infra') => ({
  input: manifest(kind, 'shop', { contracts: [{ name: 'web', state: 'Requested', ...entry }] }),
});

test.skipIf(!hasInterop)("another implementation's manifest is deployed, used and deleted", async () => {
  const user = newUser();
  const text = readFileSync(join(interopDir, 'manifests/vm.yaml'), 'utf8');
  expect(await user.tender('apply -f - --dry-run', { input: text })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('placeholder'),
  });
  writeFileSync(join(user.cwd, 'vm.yaml'), text.replace(/ssh-ed25519 .*/, KEY));
  expect(await user.tender('apply -f vm.yaml --wait')).toMatchObject({
    code: 0,
    stdout: 'infra/quickstart-vm created\ninfra/quickstart-vm is Deployed\n',
    stderr: expect.stringContaining('tunnels[0].transport'),
  });
  expect(await user.ok('ssh quickstart-vm/vm1 -- cat /root/quickstart')).toBe('quickstart-vm-ok\n');
  await user.ok('delete -f vm.yaml');
  expect(user.remains()).toEqual([]);
});

test('the examples run, and each command takes INFRA/ENTRY', async () => {
  const user = newUser();
  const files = ['infra.yaml', 'ephemeral-infra.yaml'].flatMap((name) => [
    '-f',
    join(checkout, 'examples', name),
  ]);
  await user.ok(['apply', ...files]);
  expect(await user.ok('ssh shop/worker -- cat /root/role')).toBe('worker\n');
  expect(await user.ok(['apply', ...files, '--wait'])).toContain('ephemeralinfra/review is Deployed');

  await user.ok('cp shop/web:/root/role role');
  expect(readFileSync(join(user.cwd, 'role'), 'utf8')).toBe('web\n');
  expect(await user.ok('ssh-config review/preview')).toContain('Host einfra-review-preview review/preview');
  expect(await user.ok('verify shop/web')).toContain('records verify');
  expect((await user.tender('proxy shop/web https')).stderr).toContain('one of: http');
  expect((await user.tender('ssh shop/spare')).stderr).toContain('it is Staged');
  expect((await user.json('why infra/shop')).items.map(({ depth }) => depth)).toEqual([
    0, 1, 2, 3, 4, 1, 2, 3, 4,
  ]);
  expect(await user.ok('apply -f -', { input: await user.ok('get infras -o yaml') })).toBe(
    'infra/shop unchanged\n',
  );

  await user.killDaemon();
  await user.ok(['delete', ...files]);
  expect(user.remains()).toEqual([]);
});

test('an edit is reported, a release lasts, and staging rents again', async () => {
  const user = newUser();
  const tunnels = [{ tag: 'ssh', port: 22 }];
  await user.ok('apply -f - --wait', shop({ tunnels }));
  await user.tender('proxy shop/web ssh', { input: null }).said('SSH-2.0');
  expect((await user.tender('apply -f -', shop({ tunnels, mem: '512M' }))).stderr).toContain(
    'The change to mem',
  );

  await user.ok('release shop/web');
  expect(user.remains()).toEqual([]);
  expect((await user.json('get infra shop')).spec.contracts).toMatchObject([{ state: 'Released' }]);
  expect(await user.tender('apply -f - --wait', shop())).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('To rent it again'),
  });

  await user.ok('apply -f - --wait', shop({ state: 'Staged' }));
  expect(await user.ok('apply -f - --wait', shop())).toContain('is Deployed');
});

test('waiting fails with the reason, or at its timeout', async () => {
  const user = newUser();
  expect(await user.tender('apply -f - --wait', shop({ mem: '9T' }, 'EphemeralInfra'))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('entry web: no bidder has a machine this large'),
  });
  expect(
    await user.tender('apply -f - --timeout 1s', shop({ cpus: 4096, restartPolicy: 'OnFailure' })),
  ).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is not ready in time'),
  });
});

test('a dry run stores nothing, and neither do manifests of which one is wrong', async () => {
  const user = newUser();
  const good = shop({ state: 'Staged' }).input;
  const contract = (cpus) => manifest('ComputeContract', 'c', { cpus, release: true });
  await user.ok('apply -f - --wait', { input: contract(1) });

  expect(await user.ok('apply -f - --dry-run', { input: good })).toBe('infra/shop created (dry run)\n');
  for (const [cpus, fault] of [
    ['two', 'stdin:3: spec.cpus: expected a number'],
    [2, 'spec.cpus: cannot be changed'],
  ]) {
    const input = `${good}\n---\n${contract(cpus)}`;
    expect(await user.tender('apply -f -', { input })).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(fault),
    });
  }
  expect((await user.json('get infras')).items).toEqual([]);
});

test('input that never ends is refused at the limit', async () => {
  const applying = newUser().tender('apply -f -', { input: null });
  applying.child.stdin.write(Buffer.alloc(5 * 2 ** 20, '#'));
  expect(await applying).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('stdin is over the limit of 4M'),
  });
});
