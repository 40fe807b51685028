import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import ssh2 from 'ssh2';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { bootGuest, execute } from '../../../../test/support/guests.ts';
import { canRunGuests } from '../../../../test/support/namespace-suite.ts';
import { scratch } from '../../../../test/support/scratch.ts';
import { namespaceDriver } from '../../namespace/driver.ts';

describe.runIf(await canRunGuests())("the agent's ssh server", () => {
  let dir, guest;
  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'tender-test-'));
    guest = await bootGuest(namespaceDriver({ dir }));
  });
  afterAll(async () => {
    await guest?.stop();
    rmSync(dir, { recursive: true });
  });

  /** ssh2's client can send what OpenSSH's sends only from a terminal, or never. */
  async function login(options = { privateKey: readFileSync(guest.key) }) {
    const client = new ssh2.Client().connect({
      sock: await guest.channel.dial(22),
      username: 'root',
      ...options,
    });
    onTestFinished(() => void client.end());
    await once(client, 'ready');
    return { exec: promisify(client.exec.bind(client)) };
  }

  function makeKey(type) {
    const key = join(scratch(), 'key');
    execFileSync('ssh-keygen', [
      '-q',
      '-t',
      type,
      ...(type === 'rsa' ? ['-b2048'] : []),
      '-N',
      '',
      '-f',
      key,
    ]);
    return key;
  }

  const isRunning = async (pid) => (await guest.run(`test -e /proc/${pid}`)).code === 0;

  test('passes on stdin, stdout, stderr, variables and the exit code', async () => {
    const command = 'cat /dev/stdin; echo $COLOUR >/dev/stderr; exit 7';
    const result = await guest.ssh(['-o', 'SetEnv=COLOUR=red', 'guest', command], 'in');
    expect(result).toEqual({ code: 7, stdout: 'in', stderr: 'red\n' });
  });

  test('runs a login shell when there is no command', async () => {
    expect((await guest.ssh(['-T', 'guest'], 'shopt -q login_shell && echo $HOME')).stdout).toBe('/root\n');
  });

  test('loses and repeats nothing when both outputs have to wait', async () => {
    const input = randomBytes(6_000_000).toString('hex');
    const { code, stdout, stderr } = await guest.run('tee /dev/stderr', input);
    expect([code, stdout === input, stderr === input]).toEqual([0, true, true]);
  });

  test('ends a command that leaves its input unread', async () => {
    expect(await guest.run('head -c 1', 'x'.repeat(8_000_000))).toMatchObject({ code: 0, stdout: 'x' });
  });

  test('delivers a signal, and reports death by one', async () => {
    const { exec } = await login();
    const stream = await exec('echo up; exec sleep 600');
    await once(stream, 'data');
    stream.signal('TERM');
    expect((await once(stream, 'exit')).slice(0, 2)).toEqual([null, 'SIGTERM']);
    expect((await guest.run('kill -BUS $$')).code).toBe(135);
  });

  test('a terminal has a size, follows the window, and turns Ctrl-C into a signal', async () => {
    const { exec } = await login();
    // Rows and columns change one after the other, and a shell's trap can miss the second signal.
    const watcher = `
      const show = () => console.log(process.env.TERM + ' ' + process.stdout.rows + ' ' + process.stdout.columns);
      process.stdout.on('resize', show);
      process.on('SIGINT', () => process.exit(9));
      process.stdin.resume();
      show();`;
    const stream = await exec(`exec node -e "${watcher}"`, { pty: { term: 'vt220', rows: 30, cols: 100 } });
    let screen = '';
    stream.on('data', (chunk) => (screen += chunk));
    await expect.poll(() => screen).toBe('vt220 30 100\r\n');
    stream.setWindow(50, 132, 0, 0);
    await expect.poll(() => screen).toContain('50 132');
    stream.write('\x03');
    expect(await once(stream, 'exit')).toEqual([9]);
  });

  test('a terminal shows all that was written before the exit', async () => {
    const { code, stdout } = await guest.ssh(['-tt', 'guest', 'seq 50000; exit 3']);
    expect([code, stdout.split('\r\n').length]).toEqual([3, 50_001]);
  });

  test.each(['-T', '-tt'])('a disconnect hangs up on all but nohup (%s)', async (flag) => {
    const kept = `nohup sh -c 'echo $$ >&3; exec sleep 600 3>&-' 3>&1 >/dev/null 2>&1`;
    const session = guest.ssh([flag, 'guest', `echo $$; ${kept} & sleep 600`]);
    await expect.poll(() => session.output.stdout).toMatch(/\d+\s+\d+\s/);
    const [shell, survivor] = session.output.stdout.split(/\s+/);
    session.child.kill('SIGKILL');
    await expect.poll(() => isRunning(shell)).toBe(false);
    expect(await isRunning(survivor)).toBe(true);
  });

  test('forwards a port, with half-close', async () => {
    const echo = "require('net').createServer({ allowHalfOpen: true }, (s) => s.pipe(s))";
    const server = guest.run(`node -e "${echo}.listen(7, () => console.log('up'))"`);
    await expect.poll(() => server.output.stdout).toBe('up\n');
    expect(await guest.ssh(['-W', 'localhost:7', 'guest'], 'ping')).toMatchObject({
      code: 0,
      stdout: 'ping',
    });
    expect((await guest.ssh(['-W', 'localhost:8', 'guest'], '')).code).toBe(255);
  });

  test.each(['rsa', 'ecdsa'])('admits an %s key once it is listed, but not with options', async (type) => {
    const key = makeKey(type);
    const config = `${key}.config`;
    writeFileSync(config, readFileSync(guest.config, 'utf8').replace(guest.key, key));
    const attempt = async () => (await execute('ssh', ['-F', config, 'guest', 'true'], '')).code;
    const line = readFileSync(`${key}.pub`, 'utf8');
    await guest.run('cat >>.ssh/authorized_keys', `command="false" ${line}`);
    expect(await attempt()).toBe(255);
    await guest.run('cat >>.ssh/authorized_keys', line);
    expect(await attempt()).toBe(0);
  });

  test('refuses another user, and a listed key with a wrong signature', async () => {
    expect((await guest.ssh(['-l', 'nobody', 'guest', 'true'], '')).code).toBe(255);
    const key = ssh2.utils.parseKey(readFileSync(guest.key));
    key.sign = () => randomBytes(64);
    const authHandler = [{ type: 'publickey', username: 'root', key }];
    await expect(login({ authHandler })).rejects.toThrow('authentication methods failed');
  });

  test('survives bytes that are not ssh or sftp', async () => {
    const stream = await guest.channel.dial(22);
    await text(stream.end(Buffer.concat([Buffer.from('SSH-2.0-x\r\n'), Buffer.alloc(4096, 0xff)])));
    expect((await guest.ssh(['-s', 'guest', 'sftp'], 'not sftp at all')).code).toBe(126);
    expect((await guest.ssh(['-s', 'guest', 'other'], '')).code).toBe(255);
    expect(await guest.stdout('cat /var/log/tender-agent.log; echo alive')).toBe('alive');
  });

  test.each([
    ['scp', () => ['-F', guest.config, '-rp']],
    ['rsync', () => ['-e', `ssh -F ${guest.config}`, '-rpt']],
  ])('%s copies a tree there and back, with modes and times', async (program, flags) => {
    const folder = scratch();
    const content = randomBytes(3_000_000);
    const file = join(folder, 'tree/in side/file');
    mkdirSync(join(file, '..'), { recursive: true });
    writeFileSync(file, content, { mode: 0o750 });
    utimesSync(file, 1e9, 1e9);
    const copy = (from, to) => execute(program, [...flags(), from, to], '');
    const inside = program === 'rsync' ? '/' : '';

    expect(await copy(`${folder}/tree${inside}`, `guest:${program}`)).toMatchObject({ code: 0, stderr: '' });
    expect(await copy(`guest:~/${program}${inside}`, `${folder}/back`)).toMatchObject({
      code: 0,
      stderr: '',
    });
    const back = join(folder, 'back/in side/file');
    expect(readFileSync(back).equals(content)).toBe(true);
    expect(statSync(back)).toMatchObject({ mode: 0o100750, mtimeMs: 1e12 });
  });

  test('sftp manages files', async () => {
    const batch = `mkdir box\ncd box\nput ${guest.config} a\nrename a b\nchmod 640 b\nln -s b c\nls -l\nrm b\nget b`;
    const { code, stdout, stderr } = await execute('sftp', ['-F', guest.config, '-b', '-', 'guest'], batch);
    expect(stdout).toMatch(/^-rw-r----- +1 root +root +\d+ \w{3} \d\d \d\d:\d\d b$/m);
    expect([code, stderr]).toEqual([1, expect.stringContaining('not found')]);
    expect(await guest.stdout('readlink box/c')).toBe('b');
  });
});
