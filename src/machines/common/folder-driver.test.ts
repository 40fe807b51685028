import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../../test/support/scratch.ts';
import { connectUnix } from '../../host/streams.ts';
import { folderDriver } from './folder-driver.ts';

test('a machine that ends in the middle of a connection to it is not running', async () => {
  const dir = scratch();
  const path = join(dir, 'agent.sock');
  const server = createServer().listen(path);
  await once(server, 'listening');
  const machine = {
    inspect: () => ({ state: 'Running' }),
    connect() {
      const connecting = connectUnix(path);
      server.close();
      return connecting;
    },
  };
  const driver = folderDriver(
    dir,
    async () => [],
    () => machine,
  );
  await expect(driver.connect('brief')).rejects.toMatchObject({
    reason: 'NotRunning',
    cause: { code: 'ECONNRESET' },
  });
});
