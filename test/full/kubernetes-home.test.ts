import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { homeOn, startInstalled } from '../support/kube-home.ts';

let kube;
beforeAll(async () => void (kube = await startInstalled()), 300_000);
afterAll(() => kube?.stop());

test('a home rents with its objects on the server, and remembers that server', async () => {
  const user = await homeOn(kube);
  await user.ok('down');
  expect(await user.ok('run -- echo hi')).toBe('hi\n');
  expect(existsSync(join(user.home, 'store.db'))).toBe(false);
  expect((await user.json('status')).kubernetes).toMatchObject({ url: kube.url, namespace: 'tender-system' });
});
