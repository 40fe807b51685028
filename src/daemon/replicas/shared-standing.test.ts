import { expect, test } from 'vitest';
import { testRuntime } from '../../../test/support/runtime.ts';
import { ConfigMap } from '../../kinds/built-in.ts';
import { MARKET_CONFIG_MAP } from '../../kinds/names.ts';
import { SharedStanding } from './shared-standing.ts';

/** Each start resolves to why it was refused, or to 'started'. */
function apiServer() {
  const runtime = testRuntime();
  async function start(replica, vaultIds) {
    const standing = new SharedStanding(runtime, 'default', replica, { version: 1, profiles: ['local'] });
    const outcome = await standing.start(vaultIds).catch((error) => error.message);
    standing.stop();
    return outcome ?? 'started';
  }
  return { start, store: runtime.store };
}

test('a replica starts only with the vault that the others have', async () => {
  const { start } = apiServer();
  expect(await start('a', { now: 'x' })).toBe('started');
  expect(await start('b', { now: 'y' })).toMatch(/another server or prefix/);
  expect(await start('b', { now: 'y', before: 'y' })).toMatch(/another server or prefix/);
  expect(await start('c', {})).toMatch(/uses its own/);
  expect(await start('b', { now: 'x', before: 'y' })).toBe('started');
});

test('the replica that moves the secrets says where they are, and the others must follow', async () => {
  const { start } = apiServer();
  expect(await start('a', {})).toBe('started');
  expect(await start('b', { now: 'x' })).toMatch(/in the home of the replica a/);
  expect(await start('a', { now: 'x' })).toBe('started');
  expect(await start('b', { now: 'y', before: 'x' })).toBe('started');
  expect(await start('a', { now: 'x', before: 'x' })).toMatch(/another server or prefix/);
  expect(await start('a', { now: 'y', before: 'x' })).toBe('started');
  expect(await start('a', { before: 'y' })).toBe('started');
  expect(await start('b', { now: 'y', before: 'y' })).toMatch(/in the home of the replica a/);
});

test('once the id is removed, the next replica with a shared vault sets it', async () => {
  const { start, store } = apiServer();
  await start('a', { now: 'x' });
  const key = { namespace: 'default', name: MARKET_CONFIG_MAP };
  await store.patch(ConfigMap, key, { data: { vault: null } }, { manager: 'test' });
  expect(await start('c', {})).toMatch(/uses its own/);
  expect(await start('a', { now: 'y', before: 'y' })).toBe('started');
  expect(await start('b', { now: 'x' })).toMatch(/another server or prefix/);
});
