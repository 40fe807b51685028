import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { systemClock } from '../../host/clock.ts';
import { generateSshKey } from '../../host/ssh-key.ts';
import { Claims } from './claims.ts';

test('a crowd of logins costs a repo one read at a time, and each gets one that began after it asked', async () => {
  const reads = [];
  const repos = { list: () => new Promise((resolve, reject) => reads.push({ resolve, reject })) };
  const claims = new Claims(systemClock);
  const ask = (did = 'did:web:alice.test') => claims.of({ network: { repos } }, did);
  const { type, publicKey } = generateSshKey();
  const record = {
    uri: 'at://did:web:alice.test/sh.tangled.publicKey/a',
    value: { key: `${type} ${publicKey}` },
  };

  const first = ask();
  await setImmediate();
  const crowd = Array.from({ length: 500 }, () => ask());
  await setImmediate();
  expect(reads).toHaveLength(1);
  void ask('did:web:bob.test');
  await setImmediate();
  expect(reads).toHaveLength(2);

  reads[0].reject(new Error('no answer'));
  await expect(first).rejects.toThrow('no answer');
  await setImmediate();
  reads[2].resolve([record]);
  expect((await Promise.all(crowd)).flat()).toHaveLength(500);
  expect(reads).toHaveLength(3);
});
