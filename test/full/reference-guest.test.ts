// User data of other implementations on Tender's full image, and Tender's on a guest that is made to look like theirs.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { generateSshKey } from '../../src/host/ssh-key.ts';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { NSID } from '../../src/market/nsid.ts';
import { GUEST_FILES } from '../../src/market/workload-identity.ts';
import { canRun } from '../support/guests.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { sharedCache } from '../support/kubernetes.ts';
import { checkout } from '../support/tender.ts';

const [THEIRS, OURS] = ['a', 'b'].map((letter) => `endpoint${letter.repeat(60)}`);
const KEY = `ssh-ed25519 ${generateSshKey().publicKey} theirs`;
const BINARY = Buffer.from([0, 255, 10, 10]);
const FILES = [
  { path: '/root/token', value: 'hush', mode: '0600' },
  { path: '/root/deep/binary', value: BINARY.toString('base64'), encoding: 'base64' },
];
/** The first of the test's hosts. */
const SECRETS_ORIGIN = 'http://10.77.0.2:8000';

/** getSecrets as another implementation serves it. Tender's own answers a Tender bidder only in a tunnel. */
const GET_SECRETS = `const issuer = process.argv[1] + '/v1/identity/oidc';
const jose = await import('jose');
const keys = jose.createRemoteJWKSet(new URL(issuer + '/.well-known/keys'));
(await import('node:http')).createServer(async ({ headers }, reply) => {
  const { payload } = await jose.jwtVerify(headers.authorization?.slice(7), keys, { issuer }).catch(() => ({}));
  if (payload?.aud.startsWith('api://ATProto?actx=did:') && payload.wid_sub?.endsWith(':role:a'))
    reply.end('${JSON.stringify(FILES)}');
  else reply.writeHead(401).end();
}).listen(8000, () => console.log('up'))`;

/** A requester would write the audience into it. Here it is the one that Tender's requester granted. */
const USER_DATA = String.raw`#cloud-config
ssh_authorized_keys: [${KEY}]
write_files:
  - path: /etc/resolv.conf
    content: |
      nameserver 172.30.0.1
  - path: /usr/local/bin/fetch-secrets
    permissions: '0755'
    content: |
      #!/bin/bash
      set -euo pipefail
      timeout 60 sh -c 'until [ -s ${GUEST_FILES.token} ]; do sleep 1; done'
      audience=$(jq -r .vm.value.user_data ${GUEST_FILES.accept} | grep -Eom1 "api://ATProto[?]actx=did:[^']*")
      curl -fsS -H "Authorization: Bearer $(guest-login.sh token "$audience")" ${SECRETS_ORIGIN}/a | jq -r '.[0].value' >/root/by-curl
  - path: /etc/systemd/system/iroh.service
    content: |
      [Service]
      Type=oneshot
      ExecStart=/bin/sh -c 'echo ${THEIRS} >/run/guest-fqdn'
runcmd:
  - [fetch-secrets]
  - [systemctl, start, iroh.service]
  - [send-onnetwork.sh, web, 'https://web.test/']
`;

/** Answers every query for an IPv4 address with 192.0.2.7. */
const DNS = `const server = require('dgram').createSocket('udp4', (query, { port, address }) => {
  const isA = query.readUInt16BE(query.length - 4) === 1;
  query.writeUInt16BE(0x8180, 2);
  query.writeUInt16BE(Number(isA), 6);
  server.send([query, Buffer.from(isA ? 'c00c000100010000003c0004c0000207' : '', 'hex')], port, address);
}).bind(53, process.argv[1], () => console.log('up'))`;

test.runIf(canMakeHosts() && (await canRun(qemuDriver)))('both kinds of user data work in a VM', async () => {
  await ensureImage('full');
  const host = await (await makeHosts()).host();
  await host.start([process.execPath, '-e', DNS, host.address]).said('up');
  const resolving = `echo nameserver ${host.address} >resolv.conf; mount --bind resolv.conf /etc/resolv.conf; exec "$@"`;
  const user = host.newUser({
    env: sharedCache,
    wrapper: ['unshare', '--mount', 'sh', '-ec', resolving, 'sh'],
  });
  await user.ok(`up --backend qemu --allow ${host.address}/32`);
  await user.change('requester local', { iroh: {} });
  const issuer = (await user.json('get guestcontrolplane local')).status.endpoint;
  await host
    .start([process.execPath, '--input-type=module', '-e', GET_SECRETS, issuer], { cwd: checkout })
    .said('up');

  writeFileSync(join(user.cwd, 'data.yaml'), USER_DATA);
  writeFileSync(join(user.cwd, 'token'), 'from Tender');
  await user.ok('run --hold --name a --user-data data.yaml --ready-timeout 300 --secret /root/token=token');
  const inGuest = (script) => user.tender(['ssh', 'a', '--', 'bash', '-ec', script]);
  const output = async (script) => {
    const { code, stdout, stderr } = await inGuest(script);
    expect(code, stderr).toBe(0);
    return stdout.trim();
  };

  expect((await user.json('get contract a')).status.contract.warnings).toBeUndefined();
  const seen = await output(
    `cat token by-curl .ssh/authorized_keys ${GUEST_FILES.url}; getent hosts far.test.`,
  );
  const log = await output('tail -30 /var/log/cloud-init-output.log');
  for (const part of ['from Tender', 'hush\n', KEY, issuer, '192.0.2.7'])
    expect.soft(seen, log).toContain(part);
  expect(await inGuest('test -e /var/lib/tender-dumbpipe')).toMatchObject({ code: 1 });
  expect(await inGuest('guest-login.sh token api://other')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('has not granted'),
  });
  const [pds, bidder] = [await user.json('get pds local'), await user.json('get bidder local-1')];
  const list = `${pds.status.endpoint}/xrpc/com.atproto.repo.listRecords?repo=${bidder.status.did}&collection=${NSID.onNetwork}`;
  await expect
    .poll(
      async () =>
        JSON.parse((await user.exec(['curl', '-s', '--noproxy', '*', list])).stdout).records.map(
          ({ value }) => value.address,
        ),
      { interval: 500 },
    )
    .toEqual(expect.arrayContaining([`iroh://${THEIRS}`, 'https://web.test/']));

  // Without Tender's tool it is a guest of another implementation, and the commands that it had skipped run.
  const { runcmd } = parse(await output(`jq -r .vm.value.user_data ${GUEST_FILES.accept}`));
  const [fetch, report] = [runcmd[0].replace(/http:\/\/127.0.0.1:\d+/, SECRETS_ORIGIN), runcmd.at(-1)];
  await output('rm -r /usr/local/bin/tender-guest /run/guest-fqdn');
  expect(await output(`${fetch}\nstat -c %a token; cat token; echo; base64 deep/binary`)).toBe(
    `600\nhush\n${BINARY.toString('base64')}`,
  );

  const standIn = (name, script) =>
    user.ok(['ssh', 'a', '--', 'install', '/dev/stdin', `/usr/local/sbin/${name}`], {
      input: `#!/bin/sh\n${script}\n`,
    });
  await standIn('curl', 'echo other >archive');
  expect(await inGuest(report)).toMatchObject({ code: 1, stdout: 'archive: FAILED\n' });
  await standIn(
    'dumbpipe',
    `echo "$* $IROH_SECRET" >/root/called; echo "dumbpipe connect-tcp ${OURS}" >&2; exec sleep 600`,
  );
  expect(await output(`rm /usr/local/sbin/curl; ${report}\ncat /run/guest-fqdn called`)).toMatch(
    new RegExp(`^iroh://${OURS}\nlisten-tcp --host 127.0.0.1:22 [0-9a-f]{64}$`),
  );
  await user.ok('release a');
});
