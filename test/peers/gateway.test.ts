import { beforeAll, describe, expect, test } from 'vitest';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { pageOn } from './bluesky/browser.ts';
import { canRunBluesky, installBluesky, startBluesky } from './bluesky/servers.ts';

describe.runIf(canMakeHosts() && canRunBluesky())("a gateway, with accounts on Bluesky's own PDS", () => {
  beforeAll(installBluesky, 900_000);

  test('signs a member in by OAuth, and rents as them', { timeout: 300_000 }, async () => {
    const host = await (await makeHosts()).host();
    const { newAccount, plcUrl, pdsUrl, caFile } = await startBluesky(host);
    const [olga, alice] = [await newAccount('olga'), await newAccount('alice')];
    const operator = host.newUser();
    const { password } = await olga.call('com.atproto.server.createAppPassword', { name: 'gateway' });
    await operator.ok(`login olga.test --app-password --plc ${plcUrl} --pds ${pdsUrl} --ca ${caFile}`, {
      input: password,
    });
    const urls = '{ gateway: "http://127.0.0.1:7400", bidder: "http://127.0.0.1:7401" }';
    await operator.ok('up --profile bidder,gateway --shared-kernel trusted --allow-host 127.0.0.1', {
      env: { TENDER_URLS: urls },
    });
    await operator.ok('members add alice.test');
    const url = (await operator.json('get gatewayapi gateway')).status.endpoint;

    const page = await pageOn(host);
    async function answer(button) {
      await page.getByLabel('Handle').fill('alice.test');
      await page.keyboard.press('Enter');
      await page.waitForURL(`${pdsUrl}/**`);
      await page.locator('input[type=password]').fill(alice.password);
      await page.keyboard.press('Enter');
      await page.getByRole('button', { name: button }).click();
      await page.waitForURL(`${url}/**`);
    }
    await page.goto(url);
    await answer('Deny');
    await page.getByText('denied in the browser').waitFor();
    expect((await operator.json('members')).items).toEqual([]);
    await answer('Authorize');
    await page.getByText('alice.test').first().waitFor();

    // The next daemon has only what was stored.
    await operator.killDaemon();
    await operator.ok('up');
    const [{ workspace }] = (await operator.json('members')).items;
    await operator.ok(`run -n ${workspace} --hold --name dev`);
    const { rfp } = (await operator.json(`get contract dev -n ${workspace}`)).status.contract;
    const [repo, collection, rkey] = rfp.uri.slice('at://'.length).split('/');
    const stored = await alice.call(`com.atproto.repo.getRecord?${new URLSearchParams({ repo, collection, rkey })}`);
    expect([repo, stored.cid]).toEqual([alice.did, rfp.cid]);
    await page.reload();
    await page.getByRole('link', { name: 'dev' }).waitFor();
  });
});
