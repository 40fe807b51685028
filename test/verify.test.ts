import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hasInterop, interopDir } from './support/interop.ts';
import { validateAsPeer } from './support/peer-lexicons.ts';
import { newUser } from './support/tender.ts';

async function finishedRental() {
  const user = newUser();
  await user.ok('run --name a -- true');
  const report = await user.ok('verify a --export chain.json');
  return { user, report, chain: readFileSync(join(user.cwd, 'chain.json'), 'utf8') };
}

test('verify checks the chain from request to termination, and fails on one changed byte', async () => {
  const { user, report, chain } = await finishedRental();
  expect(report).toMatch(
    /market\.rfp[^]*market\.bid [^]*market\.accept[^]*receipt binding[^]*vm\.delete[^]*vm\.terminated[^]*All 15 records verify/,
  );
  await user.ok('verify --file chain.json');

  for (const [from, to] of [
    ['"1G"', '"2G"'],
    ['"released"', '"releasee"'],
    ['deleted_on_request', 'deleted_on_requesu'],
  ]) {
    writeFileSync(join(user.cwd, 'changed.json'), chain.replace(from, to));
    for (const flags of ['', ' --signatures-only']) {
      expect(await user.tender(`verify --file changed.json${flags}`)).toMatchObject({
        code: 1,
        stdout: expect.stringContaining('FAILED'),
      });
    }
  }
  for (const input of ['', '{', '{}', '[1]'])
    expect((await user.tender('verify --file -', { input })).code).toBe(2);
});

test.runIf(hasInterop)("a rental's records are valid by the other implementation's lexicons", async () => {
  const { chain } = await finishedRental();
  expect(validateAsPeer(JSON.parse(chain))).toEqual(['com.publicdomainrelay.temp.compute.config.wif.simple']);
});

test.runIf(hasInterop)("the other implementation's signatures verify, with no daemon", async () => {
  const user = newUser();
  expect(
    await user.ok(['verify', '--signatures-only', '--file', join(interopDir, 'signed-flow-a.json')]),
  ).toContain('receipt binding');
  expect(await user.json('status')).toMatchObject({ running: false });
});
