import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { HOUR } from '../host/clock.ts';
import { readCredential } from '../vault/certificates.ts';
import { LocalVault } from '../vault/local-vault.ts';
import { importedCertificate, issuedCertificate } from './market-certificates.ts';

const day = (count) => Date.UTC(2030, 0, 1) + count * 24 * HOUR;

function newSecrets() {
  const vault = new LocalVault(scratch());
  onTestFinished(() => vault.close());
  return vault.workspace('default');
}

test('a certificate is kept until 90 days before its end', async () => {
  const secrets = newSecrets();
  const first = await issuedCertificate(secrets, ['10.0.0.1'], day(0));
  expect(await issuedCertificate(secrets, ['10.0.0.1'], day(274))).toEqual(first);
  expect(await issuedCertificate(secrets, ['10.0.0.1'], day(276))).not.toEqual(first);
});

test("an operator's certificate is taken only if it can serve the address", async () => {
  const secrets = newSecrets();
  const { path } = await issuedCertificate(secrets, ['market.test', '*.in.market.test'], day(0));
  const credential = await readCredential(secrets, path);
  const dir = scratch();
  const files = { cert: join(dir, 'cert'), key: join(dir, 'key') };
  for (const name of ['cert', 'key']) writeFileSync(files[name], credential[name]);
  const take = (host, time) => importedCertificate(secrets, 'own', files, ['market.test', host], time);
  await expect(take('other.test', day(1))).rejects.toThrow('is not for other.test');
  await expect(take('*.market.test', day(1))).rejects.toThrow('is not for *.market.test');
  await expect(take('market.test', day(366))).rejects.toThrow('expired on');
  await take('*.in.market.test', day(1));
  expect(await readCredential(secrets, 'own')).toEqual(credential);
});
