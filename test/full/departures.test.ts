// What becomes of contracts when the service that answers for them is suspended or deleted.
import { expect, test } from 'vitest';
import { API_VERSION } from '../../src/kinds/names.ts';
import { newUser } from '../support/tender.ts';

test.for(['requester local', 'bidder local-1'])(
  'a deleted %s stays until its machine is released',
  async (component) => {
    const user = newUser();
    await user.ok('run --hold --name a');
    const deleting = user.tender(`delete ${component}`);
    await expect
      .poll(async () => (await user.json(`get ${component}`)).metadata, { interval: 200 })
      .toHaveProperty('deletionTimestamp');
    expect(await user.ok('ssh a -- echo here')).toBe('here\n');
    expect(deleting.child.exitCode).toBeNull();

    await user.ok('release a');
    expect(await deleting).toMatchObject({ code: 0 });
    expect(user.remains()).toEqual([]);
  },
);

test('with its Requester suspended, a contract says so, and can be taken back or served later', async () => {
  const user = newUser();
  await user.ok('up');
  await user.change('requester local', { suspend: true }, 'Suspended');
  const status = (name) =>
    expect.poll(async () => (await user.json(`get contract ${name}`)).status, { interval: 200 });
  for (const name of ['a', 'b']) {
    const contract = { apiVersion: API_VERSION, kind: 'ComputeContract', metadata: { name }, spec: {} };
    await user.ok('apply -f -', { input: JSON.stringify(contract) });
    await status(name).toMatchObject({
      reason: 'NoRequester',
      message: expect.stringContaining('requester/local is Suspended'),
    });
  }
  await user.ok('release a');
  await status('a').toMatchObject({ phase: 'Released', reason: 'Cancelled' });

  await user.change('requester local', { suspend: false });
  await status('b').toMatchObject({ phase: 'Held' });
  expect((await user.json('get bids')).items).toHaveLength(1);
});
