import { expect, test } from 'vitest';
import { newUser } from '../support/tender.ts';

const shop = (spec) => ({
  input: JSON.stringify({
    apiVersion: 'socialweb.computer/v1alpha1',
    kind: 'Infra',
    metadata: { name: 'shop' },
    spec,
  }),
});

test("a manifest with another implementation's spec.record is deployed, mirrored and ended", async () => {
  const user = newUser();
  const record = { repoRef: { kind: 'Repo', name: 'mine' }, eventSourceRefs: [] };
  const applied = await user.tender(
    'apply -f - --wait',
    shop({ record, contracts: [{ name: 'web', state: 'Requested' }] }),
  );
  expect(applied).toMatchObject({ code: 0, stderr: expect.stringContaining('spec.record.repoRef') });
  const mirror = async () => (await user.json('get infra shop')).status.record;
  await expect.poll(mirror).toMatchObject({ indexed: true });

  const [repo, collection, rkey] = (await mirror()).uri.slice('at://'.length).split('/');
  const { endpoint } = (await user.json('get pds')).items[0].status;
  const url = `${endpoint}/xrpc/com.atproto.repo.getRecord?${new URLSearchParams({ repo, collection, rkey })}`;
  const published = async () => (await (await fetch(url)).json()).value;
  expect(await published()).toMatchObject({ contracts: [{ name: 'web', state: 'requested' }] });

  const contracts = Array.from({ length: 65 }, (_, index) => ({ name: `m${index}`, state: 'Staged' }));
  expect(await user.tender('apply -f -', shop({ record: {}, contracts }))).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('a record holds 64 entries'),
  });
  await expect.poll(() => user.ok('why infra/shop')).toContain('TooManyEntries');
  await user.ok('delete infra shop');
  expect((await published()).status).toMatchObject({ phase: 'ended', endReason: 'deleted' });
  expect(user.remains()).toEqual([]);
});
