import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { findProgram } from '../src/host/programs.ts';
import { canTest } from './support/guests.ts';
import { newHomes, newUser, ONLY_PROGRESS } from './support/tender.ts';

const inA = (script) => ['ssh', 'a', '--', 'sh', '-c', script];

test('a held machine outlives kill -9 of the daemon, under the same contract', async () => {
  const user = newUser();
  expect(await user.ok('run --hold --name a')).toBe('a\n');
  const guest = await user.ok(inA('echo kept > file; readlink /proc/self/ns/pid'));
  const before = await user.json('get contract a');
  const { components } = await user.json('status');

  await user.killDaemon();
  expect(await user.ok(inA('cat file; readlink /proc/self/ns/pid'))).toBe(`kept\n${guest}`);
  const after = await user.json('get contract a');
  expect([after.metadata.uid, after.status]).toEqual([before.metadata.uid, before.status]);
  expect((await user.json('status')).components).toEqual(components);

  expect(await user.ok('release a')).toBe('released a\n');
  expect(user.remains()).toEqual([]);
  expect(await user.ok('release a')).toBe('released a\n');
  expect(await user.tender('ssh a -- true')).toMatchObject({
    code: 125,
    stderr: expect.stringContaining('"a" is gone: it was released'),
  });
  expect(await user.ok('run --name a -- echo again')).toBe('again\n');
});

test('down starts no daemon in a home that has no store', async ({ skip }) => {
  skip(Boolean(newHomes.prepare), 'each home has one');
  expect(await newUser().ok('down')).toContain('not running');
});

test('down wants to be told what becomes of held machines', async () => {
  const user = newUser();
  await user.ok('run --hold --name a -- touch file');
  expect(await user.tender('down')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/still rented: a\n.*--release.*--keep/),
  });
  await user.ok('down --keep');
  expect(await user.json('status')).toMatchObject({ running: false });
  await user.ok('ssh a -- test -e file');
  await user.killDaemon();
  await user.ok('down --release');
  expect([user.remains(), (await user.json('status')).running]).toEqual([[], false]);
});

test.each(['get bidders -w', 'get bidders -w -o json'])(
  '"%s" ends with the daemon, and starts no other',
  async (args) => {
    const user = newUser();
    const watch = user.tender(args);
    await watch.said('local-1');
    await user.ok('get bidders');
    await user.ok('down');
    expect(await watch).toMatchObject({ code: 1, stderr: expect.stringContaining('the daemon has stopped') });
    expect(await user.json('status')).toMatchObject({ running: false });
  },
);

test('servers that were deleted come back where signed records say they are', async () => {
  const user = newUser();
  await user.ok('run --hold --name a -n other');
  for (const kind of ['relay', 'pds', 'plc']) await user.ok(`delete ${kind} local`);
  await user.ok('down --keep');
  await user.ok('up');
  await user.ok('run -- true');
  expect(await user.ok('release a -n other')).toBe('released a\n');
});

test('cp copies files and folders both ways', async () => {
  const user = newUser();
  await user.ok('run --hold --name a');
  const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 251));
  mkdirSync(join(user.cwd, 'tree/empty'), { recursive: true });
  writeFileSync(join(user.cwd, "tree/it's $(x)"), bytes, { mode: 0o750 });

  await user.ok('cp tree a:/opt');
  await user.ok('cp a:/opt/tree back');
  await user.ok(['cp', "tree/it's $(x)", 'a:new/']);
  await user.ok(['cp', "a:~/new/it's $(x)", 'one']);
  for (const path of ["back/it's $(x)", 'one']) {
    expect(readFileSync(join(user.cwd, path)).equals(bytes)).toBe(true);
    expect(statSync(join(user.cwd, path)).mode & 0o777).toBe(0o750);
  }
  expect(existsSync(join(user.cwd, 'back/empty'))).toBe(true);

  expect(await user.tender('cp a:nothing here')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no file or folder'),
  });
  expect(await user.tender('cp one a:/usr/one')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Read-only'),
  });
  expect(await user.tender('cp one two')).toMatchObject({ code: 2 });
  expect(readdirSync(user.cwd).toSorted()).toEqual(['back', 'one', 'tree']);
});

test('links come back as links, unless they lead out, and a pipe is written to, not replaced', async () => {
  const user = newUser();
  await user.ok('run --hold --name a');
  await user.ok(
    inA('mkdir -p lib/d; cd lib; echo code > so.1.2; ln -s so.1.2 so.1; ln -s so.1 so; ln -s ../so d/up'),
  );
  for (const _ of ['afresh', 'over the first copy']) await user.ok('cp a:lib .');
  expect(readlinkSync(join(user.cwd, 'lib/so'))).toBe('so.1');
  expect(readFileSync(join(user.cwd, 'lib/d/up'), 'utf8')).toBe('code\n');

  await user.ok(
    inA('mkdir odd; cd odd; ln -s /usr absolute; ln -s .. parent; ln -s . self; ln -s self/.. via'),
  );
  const { code, stderr } = await user.tender('cp a:odd .');
  expect([code, stderr]).toEqual([1, expect.stringContaining('absolute: it links to /usr')]);
  expect(readdirSync(join(user.cwd, 'odd'))).toEqual(['self']);

  await user.exec(['mkfifo', 'pipe']);
  const reader = user.exec(['cat', 'pipe']);
  await user.ok('cp a:lib/so pipe');
  expect(statSync(join(user.cwd, 'pipe')).isFIFO()).toBe(true);
  expect((await reader).stdout).toBe('code\n');
});

test("a guest's archive stays inside the folder that it is copied to", async () => {
  const user = newUser();
  await user.ok('run --hold --name a');
  const tar = `mkdir -p /x/d /out; cd /x/d; echo bad > ../escaped; touch suid; chmod 4755 suid
    /usr/bin/tar -cPf /evil.tar ../escaped suid; printf '#!/bin/sh\\ncat /evil.tar' > /usr/local/bin/tar; chmod +x /usr/local/bin/tar`;
  await user.ok(inA(tar));
  expect(await user.tender('cp a:/out out')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not everything was copied'),
  });
  expect(readdirSync(user.cwd)).toEqual(['out']);
  expect(statSync(join(user.cwd, 'out/suid')).mode & 0o7000).toBe(0);
});

test.runIf(canTest(['ssh', 'scp', 'rsync'].filter((name) => !findProgram(name))))(
  "the system's ssh, scp and rsync reach it through ssh-config",
  async () => {
    const user = newUser({ homeName: '50% "home"' });
    await user.ok('run --hold --name a');
    writeFileSync(join(user.cwd, 'config'), await user.ok('ssh-config'));
    writeFileSync(join(user.cwd, 'file'), 'content');
    await user.killDaemon();
    const script = `set -e
      scp -F config file a:by-scp
      rsync -a -e 'ssh -F config' file a:by-rsync
      ssh -F config a 'cat by-scp by-rsync > both'
      scp -F config a:both .
      cat both`;
    expect(await user.exec(['sh', '-c', script])).toEqual({
      code: 0,
      stdout: 'contentcontent',
      stderr: ONLY_PROGRESS,
    });
  },
);

test('proxy joins stdio, or a local port, to a port in the guest', async () => {
  const user = newUser();
  await user.ok('run --hold --name a');
  const shout = `require('net').createServer({ allowHalfOpen: true }, (s) => {
    let heard = '';
    s.on('data', (chunk) => (heard += chunk)).on('end', () => s.end(heard.toUpperCase()));
  })
    .listen(80, () => console.log('listening'))`;
  await user.tender(['ssh', 'a', '--', '/run/tender/bin/node', '-e', shout]).said('listening');
  expect(await user.ok('proxy a 80', { input: 'hello' })).toBe('HELLO');
  expect(await user.tender('proxy a 81')).toMatchObject({ code: 1, stderr: expect.stringContaining('81') });

  const forward = user.tender('proxy a 80 --listen 0');
  await forward.said('\n');
  const socket = connect({
    host: '127.0.0.1',
    port: Number(forward.output.stdout.split(':')[1]),
    allowHalfOpen: true,
  });
  await once(socket, 'connect');
  expect(await text(socket.end('again'))).toBe('AGAIN');
});

test('a guest that ends by itself ends its contract, with the reason', async () => {
  const user = newUser();
  await user.ok('run --hold --name a');
  expect((await user.tender(inA('kill -9 -1; sleep 1000'))).code).toBe(125);
  await expect
    .poll(() => user.ok('why a'))
    .toContain('is Released (GuestPoweroff): the guest shut itself down');
  expect(user.remains()).toEqual([]);
});

test('get, why and delete follow a rental through both sides, in any workspace', async () => {
  const user = newUser();
  await user.ok('up');
  const watch = user.tender('get contracts -A -w');
  await user.ok('run -n other --hold --name a --cpus 2 --mem 512m --ttl 2h');
  await watch.said('Held');
  expect(await user.ok('get contracts')).toBe('');
  expect(await user.ok('get contracts -A')).toMatch(
    /^WORKSPACE +NAME +PHASE .*\nother +a +Held +2cpu\/512M\/10G +did:plc:\w+ +120m /,
  );
  expect(await user.ok('-n other get cc/a -o yaml')).toContain('\n  phase: Held\n');
  expect(
    (await user.json('why contract/a -n other')).items.map(({ kind, phase }) => `${kind} ${phase}`),
  ).toEqual(['ComputeContract Held', 'Bid Won', 'ComputeVM Running', 'NamespaceVM Running']);

  expect(await user.ok('delete contract a -n other')).toBe('deleted computecontract/a\n');
  expect(user.remains()).toEqual([]);
  expect(await user.tender('get contract a -n other')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('there is no ComputeContract "a"'),
  });
});

test('no secret, command or variable is in any stored object, record or log', async () => {
  const user = newUser();
  await user.ok('run --hold --name a --env TOKEN=s3cret-value -- echo s3cret-argument');
  const files = readdirSync(user.home, { recursive: true }).filter(
    (path) => !path.startsWith('machines') && statSync(join(user.home, path)).isFile(),
  );
  expect(files).toContainEqual(expect.stringMatching(/^store\.(db|json)$/));
  expect(
    files.filter((path) => /s3cret|PRIVATE KEY/.test(readFileSync(join(user.home, path), 'latin1'))),
  ).toEqual([]);
});
