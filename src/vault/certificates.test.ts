import { X509Certificate } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { HOUR } from '../host/clock.ts';
import { authority, issue } from './certificates.ts';
import { LocalVault } from './local-vault.ts';

const YEAR = 365 * 24 * HOUR;

test('an authority near its end is extended once, and each version of it verifies what the other issued', async () => {
  const vault = new LocalVault(scratch());
  onTestFinished(() => vault.close());
  const at = (years) => authority(vault.workspace('default'), 'ca', 'test', Date.now() + years * YEAR);
  const first = await at(0);
  expect(await at(14)).toEqual(first);
  const second = await at(16);
  expect(await at(17)).toEqual(second);

  const [before, after] = [first, second].map(({ cert }) => new X509Certificate(cert));
  expect(Date.parse(after.validTo) - Date.parse(before.validTo)).toBeGreaterThan(15 * YEAR);
  for (const [issuer, verifier] of [
    [first, after],
    [second, before],
  ]) {
    const leaf = new X509Certificate(
      (await issue(issuer, { name: 'me', uses: ['clientAuth'] }, Date.now())).cert,
    );
    expect(leaf.checkIssued(verifier) && leaf.verify(verifier.publicKey)).toBe(true);
  }
});
