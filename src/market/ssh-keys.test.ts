import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import { startNetwork } from '../../test/support/network.ts';
import { newParty } from '../../test/support/party.ts';
import { generateSshKey } from '../host/ssh-key.ts';
import { sized } from '../host/ssh-wire.ts';
import { NSID } from './nsid.ts';
import { addSshKey, listSshKeys, removeSshKey } from './ssh-keys.ts';

const newOwner = async () => newParty(await startNetwork(), { bound: false });
const newKey = () => `ssh-ed25519 ${generateSshKey().publicKey}`;
const lineOf = (type, ...fields) =>
  `${type} ${Buffer.concat([type, ...fields].map((field) => sized(field))).toString('base64')}`;
const rsaKey = (modulusLength) => {
  const { e, n } = generateKeyPairSync('rsa', { modulusLength }).publicKey.export({ format: 'jwk' });
  return lineOf('ssh-rsa', Buffer.from(e, 'base64url'), Buffer.from(n, 'base64url'));
};

test('a key is published once, under its comment, as Tangled has it', async () => {
  const [owner, key] = [await newOwner(), newKey()];
  const added = await addSshKey(owner, `${key} me at home\r\n`);
  expect(await addSshKey(owner, key, 'again')).toEqual(added);
  expect(await listSshKeys(owner)).toEqual([added]);
  const [{ value }] = await owner.repos.list(owner.did, 'sh.tangled.publicKey');
  expect(value).toEqual({ $type: NSID.sshKey, key, name: 'me at home', createdAt: added.createdAt });
});

test('what could not log in is refused, unquoted and unpublished', async () => {
  const owner = await newOwner();
  const { privateKey } = generateSshKey();
  for (const [text, words] of [
    [privateKey, 'private key'],
    ['PuTTY-User-Key-File-3: ssh-ed25519\nPrivate-Lines: 1', 'private key'],
    [`${newKey()}\n${newKey()}`, 'several lines'],
    [newKey().slice(0, -8), 'cut short'],
    [`command="true" ${newKey()}`, 'options'],
    [lineOf('sk-ssh-ed25519@openssh.com', Buffer.alloc(32, 1), 'ssh:'), 'only plain'],
    [rsaKey(1024), 'under 2048 bits'],
  ]) {
    const { message } = await addSshKey(owner, text).catch((error) => error);
    expect(message).toContain(words);
    expect(message).not.toContain('AAAA');
  }
  expect(await owner.repos.list(owner.did, NSID.sshKey)).toEqual([]);
});

test('a removal takes every record of the key, and spares records that are no keys', async () => {
  const [owner, key] = [await newOwner(), newKey()];
  const put = (rkey, fields) => owner.account.put(NSID.sshKey, rkey, { $type: NSID.sshKey, ...fields });
  await put('a', { key: `${key} one`, name: 'laptop' });
  await put('b', { key, name: 7 });
  await put('c', { key: 'nonsense', name: 'laptop' });
  const other = await addSshKey(owner, newKey(), 'laptop');
  await expect(removeSshKey(owner, 'laptop')).rejects.toThrow('several keys');
  await expect(removeSshKey(owner, 'desktop')).rejects.toThrow('no such key');
  await removeSshKey(owner, 'a');
  expect(await listSshKeys(owner)).toEqual([other]);
  await removeSshKey(owner, 'laptop');
  expect(await owner.repos.list(owner.did, NSID.sshKey)).toHaveLength(1);
});
