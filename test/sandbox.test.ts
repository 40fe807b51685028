import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ensureProgram } from '../src/host/install/ensure.ts';
import { checkout, newUser } from './support/tender.ts';

const deno = await ensureProgram('deno');

test('the examples of sandboxes run, and leave their output and nothing else', async () => {
  const user = newUser({ env: { TENDER_DENO: deno } });
  expect(await user.ok(['sandbox', join(checkout, 'examples/sandbox.ts')])).toBe(
    'the first ten primes add up to 129\n',
  );
  expect(await user.ok(['apply', '-f', join(checkout, 'examples/sandbox.yaml'), '--wait'])).toBe(
    'ephemeralinfra/sums created\nthe squares add up to 14\nephemeralinfra/sums is Complete\n',
  );
  await expect.poll(async () => (await user.json('get ephemeralinfras')).items).toEqual([]);
  expect(await user.ok('why einfra-sums-squares')).toMatch(/is Released[^]*stdout +the squares add up to 14/);
  expect(await user.phases()).toEqual(['Released', 'Released']);
});
