import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { LocalVault } from './local-vault.ts';

const ref = { path: 'accounts/me' };

function open(dir = scratch()) {
  const vault = new LocalVault(dir);
  onTestFinished(() => vault.close());
  return { dir, vault, secrets: vault.workspace('one') };
}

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

test('workspaces are apart, and removing a path removes all its keys', async () => {
  const { vault, secrets } = open();
  const other = { ...ref, key: 'other' };
  await secrets.put(other, '');
  expect(await vault.workspace('two').get(other)).toBeUndefined();
  await vault.workspace('two').remove(ref.path);
  expect(await secrets.get(other)).toBe('');
  await secrets.remove(ref.path);
  expect(await secrets.get(other)).toBeUndefined();
});

test('callers who race to ensure a secret get the same one', async () => {
  const { secrets } = open();
  expect(await Promise.all(['a', 'b'].map((value) => secrets.ensure(ref, () => value)))).toEqual(['a', 'a']);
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

test('a prefix is removed by whole words, and in one workspace only', async () => {
  const { vault, secrets } = open();
  const paths = ['c/a_', 'c/a_/ca', 'c/a_b', 'c/ab/ca'];
  await Promise.all(paths.map((path) => secrets.put({ path }, 'x')));
  await vault.workspace('two').put({ path: 'c/a_' }, 'x');
  await secrets.removeAll('c/a_');
  expect(await secrets.list()).toEqual(['c/a_b', 'c/ab/ca'].map((path) => ({ path, key: 'value' })));
  expect(await vault.workspace('two').list()).toHaveLength(1);
});

test("a watcher hears of its own workspace's writes until it stops", async () => {
  const { vault, secrets } = open();
  const heard = [];
  const stop = secrets.watch((path) => heard.push(path));
  await vault.workspace('one').put({ path: 'a' }, 'x');
  await vault.workspace('two').put({ path: 'b' }, 'x');
  stop();
  await secrets.put({ path: 'c' }, 'x');
  expect(heard).toEqual(['a']);
});
