import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { canMakeHosts, makeHosts, naming } from '../support/hosts.ts';
import { pageOn } from './bluesky/browser.ts';
import { canRunBluesky, installBluesky, startBluesky } from './bluesky/servers.ts';

/** It leads to the test's own host, from which no packet can leave. OAuth takes no reserved name. */
const NAME = 'gateway.tender-tests.org';

function atName(pems, dir) {
  const tls = { cert: join(dir, 'cert.pem'), key: join(dir, 'key.pem') };
  for (const [name, file] of Object.entries(tls)) writeFileSync(file, pems[name]);
  return { address: NAME, tls, allowHost: [NAME] };
}

function onLoopback() {
  const ports = { gateway: 7400, bidder: 7401, guestControlPlane: 7402 };
  const urls = Object.entries(ports).map(([name, port]) => [name, `http://127.0.0.1:${port}`]);
  return { ports, urls: Object.fromEntries(urls), allowHost: ['127.0.0.1'] };
}

describe.runIf(canMakeHosts() && canRunBluesky())("a gateway, with accounts on Bluesky's own PDS", () => {
  beforeAll(installBluesky, 900_000);

  test.for(['a domain name', 'loopback'])(
    'at %s signs a member in by OAuth, and rents as them',
    { timeout: 300_000 },
    async (where) => {
      const host = naming(await (await makeHosts()).host(), NAME);
      const { newAccount, plcUrl, pdsUrl, caFile, certificateFor } = await startBluesky(host);
      const [olga, alice] = [await newAccount('olga'), await newAccount('alice')];
      const operator = host.newUser();
      const { password } = await olga.call('com.atproto.server.createAppPassword', { name: 'gateway' });
      await operator.ok(`login olga.test --app-password --plc ${plcUrl} --pds ${pdsUrl} --ca ${caFile}`, {
        input: password,
      });
      const place = where === 'loopback' ? onLoopback() : atName(await certificateFor(NAME), operator.cwd);
      writeFileSync(join(operator.home, 'config.yaml'), JSON.stringify(place));
      await operator.ok('up --profile bidder,gateway --shared-kernel trusted');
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
      const stored = await alice.call(
        `com.atproto.repo.getRecord?${new URLSearchParams({ repo, collection, rkey })}`,
      );
      expect([repo, stored.cid]).toEqual([alice.did, rfp.cid]);
      await page.reload();
      await page.getByRole('link', { name: 'dev' }).waitFor();

      // Once her machine has gone, the gateway's sign-in is revoked at her PDS.
      await operator.ok('members remove alice.test');
      await expect.poll(operator.remains).toEqual([]);
      const requester = async () =>
        (await operator.json(`get requester member -n ${workspace}`)).status.message;
      await expect.poll(requester).toContain('is not signed in');
      await operator.ok('down');
      expect(await operator.ok('logs')).not.toContain('sign-in not revoked');
    },
  );
});
