import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { newUser } from '../support/tender.ts';
import { noVault, startVault } from '../support/vault-server.ts';

describe.skipIf(noVault)('a home on a real Vault', () => {
  let server;
  beforeAll(async () => void (server = await startVault()), 300_000);
  afterAll(() => server?.close());

  test('rents with secrets, keeps none in the home, and remembers its vault', async () => {
    const user = newUser();
    await user.ok(['up', ...(await server.flags())]);
    await user.ok('down');
    expect(await user.ok('run --secret /root/a=- -- cat /root/a', { input: 'swordfish' })).toBe('swordfish');
    expect(existsSync(join(user.home, 'vault'))).toBe(false);
    expect((await user.json('status')).vault).toMatchObject({ server: { url: server.url } });
  });
});
