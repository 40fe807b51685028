import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { ONLY_PROGRESS } from '../support/tender.ts';
import { answerInBrowser } from './bluesky/browser.ts';
import { canRunBluesky, installBluesky, startBluesky } from './bluesky/servers.ts';

/** Bluesky's PDS and PLC on one host, with our Relay and ingress beside them. */
async function startServers(host) {
  const bluesky = await startBluesky(host);
  const [plcRef, pdsRefs] = [{ url: bluesky.plcUrl }, [{ url: bluesky.pdsUrl }]];
  const spec = { plcRef, caBundle: bluesky.ca, serve: { host: host.address } };
  const objects = [
    { kind: 'Relay', spec: { ...spec, pdsRefs } },
    { kind: 'IngressProxy', spec: { ...spec, admit: { pdsRefs } } },
  ].map((object) => ({ apiVersion: 'socialweb.computer/v1alpha1', metadata: { name: 'open' }, ...object }));
  const operator = host.newUser();
  await operator.ok('up --bidders 0');
  await operator.ok('apply --wait -f -', {
    input: objects.map((each) => JSON.stringify(each)).join('\n---\n'),
  });
  const urlOf = async (kind) => (await operator.json(`get ${kind} open`)).status.endpoint;
  const flags = [
    `--plc ${bluesky.plcUrl} --pds ${bluesky.pdsUrl} --ca ${bluesky.caFile}`,
    `--relay ${await urlOf('relay')} --ingress ${await urlOf('ingressproxy')}`,
  ].join(' ');
  return { ...bluesky, flags };
}

/** Starts `tender login`, and waits for the address that it prints. */
async function beginLogin(user, args) {
  const login = user.tender(`login ${args}`, { input: null });
  await Promise.race([
    login.said('Paste the address'),
    login.then(({ stderr }) => Promise.reject(new Error(stderr))),
  ]);
  return { login, url: /https:\S+/.exec(login.output.stderr)[0] };
}

describe.runIf(canMakeHosts() && canRunBluesky())("on Bluesky's own PDS and PLC", () => {
  beforeAll(installBluesky, 900_000);

  test(
    'two accounts behind NAT trade, and get over expired and revoked sign-ins',
    { timeout: 300_000 },
    async () => {
      const hosts = await makeHosts();
      const [server, laptop, box] = [
        await hosts.host(),
        await hosts.hostBehindNat(),
        await hosts.hostBehindNat(),
      ];
      const { newAccount, flags, pdsUrl } = await startServers(server);
      const [alice, bob] = [await newAccount('alice'), await newAccount('bob')];
      const [renter, seller] = [laptop.newUser(), box.newUser()];
      const appPassword = async (name) =>
        (await bob.call('com.atproto.server.createAppPassword', { name })).password;

      // One signs in with an app password, the other in a browser.
      const wrong = await seller.tender(`login bob.test --app-password ${flags}`, {
        input: 'aaaa-aaaa-aaaa-aaaa\n',
      });
      expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining('refused the sign-in') });
      await seller.ok(`login bob.test --app-password ${flags}`, { input: await appPassword('first') });
      await seller.ok('up --profile bidder --shared-kernel trusted');
      const first = await beginLogin(renter, `@Alice.test ${flags}`);
      expect(first.login.output.stderr).toMatch(/anyone .* can read[^]*user data/);
      await answerInBrowser(laptop, first.url, alice);
      expect(await first.login).toMatchObject({ code: 0, stdout: expect.stringContaining(alice.did) });
      const me = await renter.json('whoami');
      expect(me).toMatchObject({
        did: alice.did,
        handle: 'alice.test',
        pds: pdsUrl,
        method: 'oauth',
        works: true,
      });
      expect(me.scope).toMatch(/^atproto repo\?collection=com\.\S+ rpc\?lxm=com\.\S+$/);
      expect(await seller.json('whoami')).toMatchObject({
        did: bob.did,
        method: 'app-password',
        works: true,
      });
      await Promise.all([renter.ok(`vouch ${bob.did}`), seller.ok(`vouch ${alice.did}`)]);

      // Found through our Relay, which follows their firehose.
      writeFileSync(join(renter.cwd, 'token'), 'hunter2');
      await renter.ok('run --hold --name dev --secret /etc/token=token');
      expect(await renter.ok('ssh dev -- cat /etc/token')).toBe('hunter2');
      await renter.ok('verify dev');

      // `whoami` has rotated both tokens. The next daemon, and another workspace, go on with the stored one.
      await renter.ok('whoami');
      await renter.killDaemon();
      expect(await renter.ok('-n other run -- echo hello')).toBe('hello\n');
      await renter.ok('whoami');

      // Most of the hour's 5,000 points go elsewhere. A batch that is too large is refused, and charged all the same.
      const create = {
        $type: 'com.atproto.repo.applyWrites#create',
        collection: 'com.example.note',
        value: {},
      };
      const writes = Array.from({ length: 1500 }, () => create);
      await expect(alice.call('com.atproto.repo.applyWrites', { repo: alice.did, writes })).rejects.toThrow(
        'Too many',
      );
      await renter.ok(`vouch ${bob.did}`);
      expect((await renter.tender(`vouch ${bob.did}`)).stderr).toContain('kept for releases until');

      // The seller's app password is revoked, so the end of the machine cannot be published.
      await bob.call('com.atproto.server.revokeAppPassword', { name: 'first' });
      const advice = `tender login ${bob.did} --app-password`;
      expect(await seller.tender('whoami')).toMatchObject({
        code: 1,
        stdout: expect.stringContaining(advice),
      });
      await seller.killDaemon();
      for (const command of ['why bidder/market', 'status', 'doctor']) {
        const { stdout } = await seller.tender(command);
        expect(stdout, command).toContain(advice);
      }

      // The renter's session is revoked too, as a copy of the vault from before the logout shows. ssh still works.
      const [vault, copy] = [join(renter.home, 'vault'), join(renter.cwd, 'vault')];
      cpSync(vault, copy, { recursive: true });
      expect(await renter.tender('logout')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('dev'),
      });
      expect(await renter.tender('logout --force')).toMatchObject({ code: 0, stderr: ONLY_PROGRESS });
      expect((await renter.tender('whoami')).stdout).toContain('is not signed in');
      await renter.killDaemon();
      rmSync(vault, { recursive: true });
      cpSync(copy, vault, { recursive: true });
      expect((await renter.tender('whoami')).stdout).toContain('has expired or was revoked');
      expect(await renter.ok('ssh dev -- echo still')).toBe('still\n');
      const release = renter.tender('release dev');
      await release.said(`tender login ${alice.did}`);

      // This time the browser is on another host, so its last address is pasted.
      const second = await beginLogin(renter, alice.did);
      expect(second.login.output.stderr).not.toContain('Warning');
      const redirect = await answerInBrowser(server, second.url, alice);
      second.login.child.stdin.write(`http://127.0.0.1/callback?state=another\n${redirect}\n`);
      expect(await second.login).toMatchObject({
        code: 0,
        stderr: expect.stringContaining('not the address'),
      });
      await expect.poll(seller.remains).toEqual([]);
      expect(release.child.exitCode).toBeNull();
      await seller.ok(`login ${bob.did} --app-password`, { input: await appPassword('second') });
      expect((await release).code).toBe(0);
      expect(await seller.ok('status')).not.toContain('tender login');

      await renter.ok('logout');
      expect(await renter.json('whoami')).toMatchObject({ market: 'local', works: true });
    },
  );
});
