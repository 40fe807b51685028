import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { vaultSuite } from '../../test/support/vault-suite.ts';
import { LocalVault } from './local-vault.ts';

const ref = { path: 'accounts/me' };

function open(dir = scratch()) {
  const vault = new LocalVault(dir);
  onTestFinished(() => vault.close());
  return { dir, vault, secrets: vault.workspace('one') };
}

vaultSuite(() => open().vault);

test('a secret survives a reopening, in private files that do not show it', async () => {
  const { dir, vault, secrets } = open();
  await secrets.put(ref, 'correct horse');
  for (const name of readdirSync(dir)) {
    expect(readFileSync(join(dir, name)).includes('correct horse')).toBe(false);
    expect(statSync(join(dir, name)).mode & 0o077).toBe(0);
  }
  vault.close();
  expect(await open(dir).secrets.get(ref)).toBe('correct horse');
});

test.each([
  ['is missing', (file) => rmSync(file)],
  ['is damaged', (file) => writeFileSync(file, 'noise')],
  ['does not open', (file) => writeFileSync(file, `tender-vault-key-1:${'0'.repeat(64)}`)],
])('a key that %s is refused before anything is sealed with it', async (problem, spoil) => {
  const { dir, vault, secrets } = open();
  await secrets.put(ref, 'x');
  vault.close();
  spoil(join(dir, 'key'));
  expect(() => new LocalVault(dir)).toThrow(problem);
});
