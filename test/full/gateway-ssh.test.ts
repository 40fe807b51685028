import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import ssh2 from 'ssh2';
import { expect, onTestFinished, test } from 'vitest';
import { NSID } from '../../src/market/nsid.ts';
import { anSshGateway } from '../support/gateway-ssh.ts';
import { newUser } from '../support/tender.ts';

const STAY = { exec: { input: null } };
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** An ssh that is in its machine, and stays until its stdin ends. */
async function stay(member, how = {}) {
  const ssh = member.ssh('echo inside; cat', { ...STAY, ...how });
  await ssh.said('inside');
  return { ssh };
}

/** For what OpenSSH's client cannot be asked to do. */
async function libraryClient({ port }, config) {
  const client = new ssh2.Client();
  onTestFinished(() => void client.destroy());
  await once(client.connect({ host: '127.0.0.1', port, ...config }), 'ready');
  return client.on('error', () => {});
}

test('a login rents as the member, runs and releases, and nothing else rents at all', async () => {
  const gateway = await anSshGateway();
  const { operator, port } = gateway;
  const [alice, bob] = [await gateway.member('alice'), await gateway.member('bob')];
  const requests = async () => {
    const query = `repo=${alice.did}&collection=${NSID.rfp}`;
    return (await (await fetch(`${gateway.pdsUrl}/xrpc/com.atproto.repo.listRecords?${query}`)).json())
      .records;
  };

  for (const [how, words] of [
    [{ key: gateway.newKey() }, 'has claimed none of the keys that were offered. Add yours at'],
    [{ key: bob.key }, 'has claimed none of the keys'],
    [{ as: '.nobody' }, gateway.url],
    [{ as: '+Dev' }, 'lower-case letters'],
    [{ as: '+dev+30' }, 'such as 90s, 30m or 2h'],
    [{ as: '+dev+9h' }, 'for at most 8h'],
  ]) {
    const { code, stdout, stderr } = await alice.ssh('true', how);
    expect({ code, stdout }).toEqual({ code: 255, stdout: '' });
    expect(stderr).toContain(words);
  }

  // With only the public half, ssh offers the key, is told that it would do, and cannot sign.
  const half = join(operator.cwd, 'half.pub');
  copyFileSync(`${alice.key}.pub`, half);
  const unsigned = await alice.ssh('true', { key: half, flags: ['-v'] });
  expect(unsigned).toMatchObject({ code: 255, stderr: expect.stringContaining('Server accepts key') });
  const mismatched = ssh2.utils.parseKey(readFileSync(bob.key));
  mismatched.getPublicSSH = () => ssh2.utils.parseKey(readFileSync(half)).getPublicSSH();
  const username = alice.handle;
  await expect(
    libraryClient(gateway, { username, authHandler: [{ type: 'publickey', username, key: mismatched }] }),
  ).rejects.toThrow('authentication methods failed');
  expect([await alice.contracts(), await bob.contracts(), await requests()]).toEqual([[], [], []]);

  const plain = ['ssh', '-F', gateway.config, '-i', alice.key, `${alice.handle}@127.0.0.1`, '-p', `${port}`];
  const { code, stdout, stderr } = await operator.exec([...plain, 'uname', '-a']);
  expect({ code, stdout }, stderr).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^Linux ssh-\w+ .*\n$/),
  });
  expect(stderr).toMatch(/tender: renting ssh-\w+ as alice.tender.test\n(.*\n)*tender: ssh-\w+ is ready/);
  await expect
    .poll(async () => (await alice.contracts()).map(({ status }) => status.phase))
    .toEqual(['Released']);
  const [{ status }] = await alice.contracts();
  expect((await requests()).map(({ uri }) => uri)).toEqual([status.contract.rfp.uri]);
  expect(operator.remains()).toEqual([]);

  const known = await operator.exec(['ssh-keygen', '-lf', 'known_hosts']);
  expect(known.stdout).toContain((await gateway.status()).fingerprint);
  expect((await gateway.status()).endpoint).toBe(`ssh://127.0.0.1:${port}`);

  // A key works from the moment that it is claimed until it is removed, also on a connection that is open.
  for (const type of ['rsa', 'ecdsa']) {
    const key = gateway.newKey(type);
    const { id } = await alice.claim(key);
    const shared = { key, flags: ['-S', join(operator.cwd, 'master')] };
    const { ssh: master } = await stay(alice, { key, flags: ['-M', ...shared.flags] });
    expect(await alice.ssh('echo in', shared)).toMatchObject({ code: 0, stdout: 'in\n' });
    await alice.page('DELETE', `/keys/${id}`);
    expect((await alice.ssh('true', { key })).stderr).toContain('Permission denied');
    expect(await alice.ssh('echo in', shared)).toMatchObject({ code: 255, stdout: '' });
    expect((await master).stderr).toContain('the key of this connection has been removed');
    await expect.poll(alice.running).toEqual([]);
  }
});

test('a login carries commands, terminals, files and ports', async () => {
  const gateway = await anSshGateway();
  const { operator } = gateway;
  const alice = await gateway.member('alice');
  const as = '+dev';
  const ssh = (command, how) => alice.ssh(command, { as, ...how });

  // Input that is sent while the machine is rented, and both outputs, each over several windows.
  const data = randomBytes(9 * 2 ** 20);
  const flood = 'head -c 9000000 /dev/zero';
  const first = await ssh(`sha256sum; ${flood} >&2 & ${flood}; wait; exit 7`, { exec: { input: data } });
  expect([first.code, first.stdout.slice(0, 64)]).toEqual([7, digest(data)]);
  const zeros = (text) => text.length - text.replaceAll('\0', '').length;
  expect([zeros(first.stdout), zeros(first.stderr)]).toEqual([9_000_000, 9_000_000]);

  expect(await ssh('echo $WORD; echo err >&2', { flags: ['-o', 'SetEnv=WORD=héllo'] })).toEqual({
    code: 0,
    stdout: 'héllo\n',
    stderr: 'err\n',
  });
  expect((await ssh('kill -TERM $$', { flags: ['-v'] })).stderr).toContain('rtype exit-signal');
  const shell = await ssh('', {
    flags: ['-tt'],
    exec: { input: 'tty; echo $TERM; exit 3\n', env: { TERM: 'vt220' } },
  });
  expect(shell).toMatchObject({ code: 3, stdout: expect.stringMatching(/\/dev\/pts\/\d+\r\nvt220/) });

  const client = await libraryClient(gateway, {
    username: alice.did + as,
    privateKey: readFileSync(alice.key),
  });
  const channel = await new Promise((resolve) =>
    client.exec('echo; exec cat', (_, opened) => resolve(opened)),
  );
  await once(channel, 'data');
  channel.signal('USR1');
  expect((await once(channel, 'exit')).slice(0, 2)).toEqual([null, 'SIGUSR1']);

  const sizes = `ssh -t ${alice.argv({ as }).join(' ')} gateway 'trap "exit 9" INT; while :; do stty size; sleep 0.05; done'`;
  const terminal = operator.exec(
    ['script', '-qec', `tty; stty rows 11 cols 33; exec ${sizes}`, '/dev/null'],
    { input: null },
  );
  await terminal.said('11 33');
  await operator.exec(['stty', '-F', terminal.output.stdout.split('\r')[0], 'rows', '22', 'cols', '44']);
  await terminal.said('22 44');
  terminal.child.stdin.write('\x03');
  expect((await terminal).code).toBe(9);

  writeFileSync(join(operator.cwd, 'data'), data);
  const copy = async (...argv) => expect(await operator.exec(argv)).toMatchObject({ code: 0, stderr: '' });
  await copy('scp', ...alice.argv({ as }), 'data', 'gateway:/tmp/data');
  await copy('rsync', '-e', ['ssh', ...alice.argv({ as })].join(' '), 'gateway:/tmp/data', 'back');
  expect(digest(readFileSync(join(operator.cwd, 'back')))).toBe(digest(data));
  const sftp = await operator.exec(['sftp', ...alice.argv({ as }), '-b', '-', 'gateway'], {
    input: 'ls -l /tmp/data',
  });
  expect(sftp.stdout).toContain(String(data.length));

  // In through one connection's local forward, and out through another's remote one.
  const here = createServer({ allowHalfOpen: true }, (socket) => {
    const hash = createHash('sha256');
    socket.on('data', (chunk) => hash.update(chunk)).on('end', () => socket.end(hash.digest('hex')));
  });
  await once(here.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void here.close());
  const { port } = here.address();
  const remote = ssh('', { flags: ['-N', '-R', `0:127.0.0.1:${port}`] });
  await remote.said('for remote forward');
  const [, inside] = /Allocated port (\d+)/.exec(remote.output.stderr);
  const through = (to) => ssh('', { flags: ['-W', `127.0.0.1:${to}`], exec: { input: data } });
  expect(await through(inside)).toMatchObject({ code: 0, stdout: digest(data) });
  const path = join(operator.cwd, 'local');
  await stay(alice, { as, flags: ['-L', `${path}:localhost:${inside}`] });
  expect(String(await once(connect({ path, allowHalfOpen: true }).end('ping'), 'data'))).toBe(digest('ping'));
  const taken = await ssh('true', {
    flags: ['-o', 'ExitOnForwardFailure=yes', '-R', `${inside}:127.0.0.1:${port}`],
  });
  expect(taken.stderr).toContain('remote port forwarding failed');
  // The guest's loopback is not the gateway's, and a remote forward ends with its connection.
  expect(await through(port)).toMatchObject({ code: 255, stdout: '' });
  remote.child.kill();
  await expect.poll(async () => (await through(inside)).code).toBe(255);
  expect((await alice.contracts()).map(({ metadata }) => metadata.name)).toEqual(['dev']);
});

test('no way of ending leaks a machine', async () => {
  const gateway = await anSshGateway();
  const { operator } = gateway;
  const alice = await gateway.member('alice');
  await operator.change('sshserver gateway', { keepaliveSeconds: 1 });
  const { fingerprint } = await gateway.status();
  const isClean = async () => {
    await expect.poll(alice.running).toEqual([]);
    expect(operator.remains()).toEqual([]);
  };

  // A client that is killed, in its machine or while that is rented, and one that falls silent.
  const early = alice.ssh('cat', STAY);
  await early.said('renting');
  early.child.kill('SIGKILL');
  for (const signal of ['SIGKILL', 'SIGSTOP']) {
    const { ssh } = await stay(alice);
    expect(operator.remains()).not.toEqual([]);
    ssh.child.kill(signal);
    await isClean();
  }

  // A daemon that is asked to stop releases first.
  await stay(alice);
  await operator.ok('down --keep');
  expect(operator.remains()).toEqual([]);
  await operator.ok('up');

  // A named machine outlasts its idle time while anyone is connected, and then goes.
  const { ssh: holder } = await stay(alice, { as: '+short+1s' });
  await alice.ssh('touch /mark', { as: '+short' });
  await alice.ssh('echo kept >/mark', { as: '+long+1h' });
  const { ssh: unnamed } = await stay(alice);
  expect((await alice.ssh('ls /mark', { as: '+short' })).code).toBe(0);

  await operator.killDaemon();
  expect([(await holder).code, (await unnamed).code]).toEqual([255, 255]);
  await operator.ok('up');
  await expect.poll(alice.running).toEqual(['long']);
  expect(await gateway.status()).toMatchObject({ fingerprint, port: gateway.port });
  expect((await alice.ssh('cat /mark', { as: '+long' })).stdout).toBe('kept\n');
  expect((await alice.ssh('ls /mark', { as: '+short+1s' })).stderr).toContain('No such file');

  const { ssh: released } = await stay(alice, { as: '+long' });
  await alice.page('POST', '/contracts/long/release');
  expect(await released).toMatchObject({ code: 255, stderr: expect.stringContaining('"long" is gone') });
  await isClean();

  // A machine from the console is only visited. Those of logins go with their server.
  await alice.page('POST', '/contracts', { name: 'mine', spec: {} });
  expect((await alice.ssh('hostname', { as: '+mine' })).stdout).toBe('mine\n');
  await alice.ssh('true', { as: '+long+1h' });
  const { apiVersion, kind, spec } = await operator.json('get sshserver gateway');
  await operator.ok('delete sshserver gateway');
  await expect.poll(alice.running).toEqual(['mine']);
  const again = {
    apiVersion,
    kind,
    metadata: { name: 'gateway' },
    spec: { ...spec, serve: { port: gateway.port } },
  };
  await operator.ok('apply -f -', { input: JSON.stringify(again) });
  await expect.poll(gateway.status).toMatchObject({ phase: 'Ready', fingerprint });

  const { ssh: removed } = await stay(alice);
  await operator.ok(`members remove ${alice.did}`);
  expect(await removed).toMatchObject({
    code: 255,
    stderr: expect.stringContaining('your access to this gateway has ended'),
  });
  await isClean();
  expect((await alice.ssh('true')).stderr).toContain('Permission denied');
});

test('limits and failed rentals are explained', async () => {
  const gateway = await anSshGateway();
  const { operator } = gateway;
  const alice = await gateway.member('alice');
  const change = (fields, phase) => operator.change('sshserver gateway', fields, phase);
  const refusal = async (command, how) => {
    const { code, stdout, stderr } = await alice.ssh(command, how);
    expect({ code, stdout }, stderr).toEqual({ code: 255, stdout: '' });
    return stderr;
  };

  await change({ machine: { cpus: 9 } });
  expect(await refusal('true')).toContain('tender: the quota of CPUs is 8');
  expect(await refusal('', { flags: ['-N'] })).toContain('tender: the quota of CPUs is 8');
  await change({ machine: { disk: '900T' } });
  expect(await refusal('true')).toMatch(new RegExp(`disk.* See ${gateway.url}/machines/ssh-`));

  await change({ machine: {}, maxAuthAttempts: 2, maxConnectionsPerMember: 1 });
  const keys = (...paths) => ({ key: gateway.newKey(), flags: paths.flatMap((path) => ['-i', path]) });
  expect(await refusal('true', keys(gateway.newKey(), alice.key))).toContain('too many attempts');
  const { ssh } = await stay(alice, keys(alice.key));
  expect(ssh.output.stderr).not.toContain('claimed');
  expect(await refusal('true')).toContain('you have 1 connections');

  await change({ maxUnauthenticatedPerAddress: 1, authTimeoutSeconds: 2 });
  const silent = connect(gateway.port, '127.0.0.1');
  expect(String(await once(silent, 'data'))).toContain('SSH-2.0');
  expect(String(await once(connect(gateway.port, '127.0.0.1'), 'data'))).toContain('have yet to log in');
  await once(silent, 'close');

  // The operator's own host key.
  await change(
    { hostKeyRef: { path: 'door' }, authTimeoutSeconds: 120, maxUnauthenticatedPerAddress: 8 },
    'Failed',
  );
  expect((await gateway.status()).next).toBe('Store one: tender secret set door /key=FILE');
  const hostKey = gateway.newKey('rsa');
  await operator.ok(`secret set door /key=${hostKey}`);
  const [, fingerprint] = (await operator.exec(['ssh-keygen', '-lf', hostKey])).stdout.split(' ');
  await expect.poll(gateway.status).toMatchObject({ phase: 'Ready', fingerprint });
  writeFileSync(
    join(operator.cwd, 'known_hosts'),
    `[127.0.0.1]:${gateway.port} ${readFileSync(`${hostKey}.pub`)}`,
  );
  expect((await alice.ssh('true', { flags: ['-o', 'StrictHostKeyChecking=yes'] })).code).toBe(0);
});

test('tender keys publishes the default public key, and never a private one', async () => {
  const user = newUser();
  expect((await user.tender('keys add')).stderr).toContain('ssh-keygen -t ed25519');
  const path = join(user.cwd, '../.ssh/id_ed25519');
  mkdirSync(join(path, '..'));
  await user.exec(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-C', 'me@laptop', '-f', path]);
  const [, fingerprint] = (await user.exec(['ssh-keygen', '-lf', path])).stdout.split(' ');
  const secret = readFileSync(path, 'utf8');

  for (const args of [[path], ['-'], ['--', secret], [secret]]) {
    const { code, stderr } = await user.tender(['keys', 'add', ...args], { input: secret });
    expect(code).not.toBe(0);
    expect(stderr).toContain('private key');
    expect(stderr).not.toContain(secret.split('\n')[2]);
  }
  expect((await user.json('keys list')).items).toEqual([]);

  expect(await user.ok('keys add')).toContain(`claims ${fingerprint} (me@laptop)`);
  expect(await user.ok('keys list')).toContain(`me@laptop   ssh-ed25519   ${fingerprint}`);
  await user.ok(['keys', 'remove', fingerprint]);
  expect((await user.json('keys list')).items).toEqual([]);
  expect((await user.tender('keys remove me@laptop')).stderr).toContain('no such key');
});
