import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { shellWords } from '../src/host/shell.ts';
import { isRunning, newUser } from './support/tender.ts';

const sh = (script, ...flags) => ['run', ...flags, '--', 'sh', '-c', script];

function write(dir, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(join(dir, path, '..'), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

describe.each([
  { who: 'whoever runs the tests', ordinary: false },
  { who: 'an ordinary user', ordinary: true },
])('as $who', ({ ordinary }) => {
  test('the first run prints the output, passes on the exit code and leaves nothing of the guest', async () => {
    const user = newUser({ ordinary });
    const { code, stdout, stderr } = await user.tender(sh('echo hi; cat /proc/self/cgroup >&2; exit 7'));
    expect({ code, stdout }).toEqual({ code: 7, stdout: 'hi\n' });
    expect(stderr.replace(/^\.\.\. .*\n/gm, '')).toMatch(
      /started the local market\npublished the request\nchose the bid.*\nverified the receipt\nbooted/,
    );
    expect(user.remains()).toEqual([]);
    expect(await user.phases()).toEqual(['Released']);
    expect(statSync(user.home).mode & 0o777).toBe(0o700);

    const cgroups = [...stderr.matchAll(/^\d+:([^:]*):(.*tender-.*)$/gm)];
    expect(cgroups.map(([, name, path]) => join('/sys/fs/cgroup', name, path)).filter(existsSync)).toEqual(
      [],
    );
  });
});

test('five first commands at once share one daemon, in a home with a long and odd path', async () => {
  const user = newUser({ homeName: `a 100% ${'long'.repeat(40)}` });
  const runs = await Promise.all([1, 2, 3, 4, 5].map((n) => user.tender(sh(`echo ${n}`))));
  expect(runs.map(({ code, stdout }) => [code, stdout])).toEqual([1, 2, 3, 4, 5].map((n) => [0, `${n}\n`]));
  expect((await user.ok('logs')).match(/daemon ready/g)).toHaveLength(1);
  expect((await user.json('get bidders')).items).toHaveLength(1);
});

test('arguments, variables, stdin and both outputs pass through as they are', async () => {
  const user = newUser({ env: { PASSED: 'from here' } });
  const awkward = ['two words', "it's", '$HOME `id` *', '', '--help', '-n', 'a\nb'];
  expect(await user.ok(['run', '--', 'printf', '[%s]', ...awkward])).toBe(
    awkward.map((word) => `[${word}]`).join(''),
  );

  const input = Buffer.alloc(5_000_000, 'abc\n');
  const script = 'cat; echo "$A $PASSED" >&2; kill -TERM $$';
  const { code, stdout, stderr } = await user.tender(
    sh(script, '-q', '--env', "A=x='; y", '--env', 'PASSED'),
    { input },
  );
  expect([code, stdout === input.toString()]).toEqual([143, true]);
  expect(stderr).toContain("x='; y from here\n");

  expect(await user.tender('run -q', { input: 'echo $((6 * 7))\nexit 3\n' })).toMatchObject({
    code: 3,
    stdout: '42\n',
  });
  expect(await user.tender('run -q -- no-such-program')).toMatchObject({ code: 127 });
});

test('on a terminal it gives a shell, with timings, whose size follows the window', async () => {
  const user = newUser();
  const line = `stty rows 30 cols 100; tty > tty; exec ${shellWords(...user.argv, 'run', '--name', 'term')}`;
  const session = user.exec(['script', '-qefc', line, '/dev/null'], { input: null, env: { TERM: 'xterm' } });
  const type = (text) => session.child.stdin.write(text);
  await session.said('root@term');
  expect(session.output.stdout).toMatch(/\d+ ms {2}verified the receipt/);
  type('stty size\n');
  await session.said('30 100');
  await user.exec([
    'stty',
    '-F',
    readFileSync(join(user.cwd, 'tty'), 'utf8').trim(),
    'rows',
    '50',
    'cols',
    '132',
  ]);
  await expect
    .poll(() => type('stty size\n') && session.output.stdout, { interval: 100 })
    .toContain('50 132');
  type("sh -c 'echo be$((1 + 1))gun; exec sleep 1000'\n");
  await session.said('be2gun');
  type('\x03');
  await session.said('^C');
  type('exit 9\n');
  expect((await session).code).toBe(9);
  expect(await user.phases()).toEqual(['Released']);
});

test.each([
  ['SIGINT', 130],
  ['SIGKILL', 'SIGKILL'],
])('%s at any step releases the machine', async (signal, code) => {
  const user = newUser();
  write(user.cwd, { 'slow.sh': '#!/bin/sh\nsleep 1000\n' });
  const forever = 'echo working; sleep 1000';
  const steps = [
    'started the local market',
    'published the request',
    'chose the bid',
    'verified the receipt',
    'booted',
    'working',
  ];
  const cases = [
    ...steps.map((step) => [step, sh(forever)]),
    ['user data', sh(forever, '--hold', '--user-data', 'slow.sh')],
  ];
  for (const [step, args] of cases) {
    const run = user.tender(args);
    await run.said(step);
    run.child.kill(signal);
    expect([step, (await run).code]).toEqual([step, code]);
    await expect.poll(async () => (await user.phases()).filter((phase) => phase !== 'Released')).toEqual([]);
    expect(user.remains()).toEqual([]);
  }
});

test('a reader that stops reading ends the run and releases the machine', async () => {
  const user = newUser();
  expect(await user.exec(['sh', '-c', `${shellWords(...user.argv)} run -q -- yes | head -1`])).toEqual({
    code: 0,
    stdout: 'y\n',
    stderr: '',
  });
  expect(await user.phases()).toEqual(['Released']);
});

test('a run whose daemon is killed while it waits for the boot carries on', async () => {
  const user = newUser();
  write(user.cwd, { 'boot.sh': '#!/bin/sh\necho once >> /boots\n' });
  await user.ok('up');
  const { pid } = await user.json('status');
  const run = user.tender('run --user-data boot.sh -- cat /boots');
  await run.said('verified the receipt');
  process.kill(pid, 'SIGKILL');
  expect(await run).toMatchObject({ code: 0, stdout: 'once\n' });
  expect((await user.json('get bids')).items).toHaveLength(1);
});

test('when client and daemon are killed together, the next daemon releases the machine', async () => {
  const user = newUser();
  const run = user.tender(sh('echo working; sleep 1000'));
  await run.said('working');
  run.child.kill('SIGSTOP');
  await user.killDaemon();
  run.child.kill('SIGKILL');
  await expect.poll(user.phases, { interval: 200 }).toEqual(['Released']);
});

test('--copy uploads what git does not ignore, and --output comes back even from a failed build', async () => {
  const user = newUser();
  write(user.cwd, {
    'build.sh':
      'mkdir -p out/deep; find . -type f -not -path "./out/*" | sort > out/deep/list; cp "src/a b.c" out; exit $CODE',
    '.gitignore': 'secret\nout/\n',
    secret: 'no',
    'src/a b.c': 'source',
    '@odd': '',
  });
  const list = () => readFileSync(join(user.cwd, 'out/deep/list'), 'utf8').trim().split('\n');
  const build = (code) => user.tender(`run --copy . --output out --env CODE=${code} -- sh build.sh`);

  expect((await build(0)).code).toBe(0);
  expect(list()).toEqual(['./.gitignore', './@odd', './build.sh', './src/a b.c']);
  expect(readFileSync(join(user.cwd, 'out/a b.c'), 'utf8')).toBe('source');

  await user.exec(['sh', '-c', 'git init -q . && git add . && rm @odd && touch new']);
  expect((await build(2)).code).toBe(2);
  expect(list()).toEqual(['./.gitignore', './build.sh', './new', './src/a b.c']);
  expect(readdirSync(join(user.cwd, 'out')).toSorted()).toEqual(['a b.c', 'deep']);

  const missing = await user.tender('run --output nothing -- true');
  expect(missing.code).toBe(125);
  expect(missing.stderr).toContain('has no file or folder at /root/nothing');
});

test('--copy follows a link to the project, keeps odd names and takes in nested repositories', async () => {
  const user = newUser();
  write(user.cwd, { 'real/c:x': '', 'real/sub/kept': '', 'real/sub/.gitignore': '.*' });
  await user.exec(['sh', '-c', 'ln -s real link; git init -q real; git init -q real/sub']);
  expect(await user.ok(sh('find . -type f | sort', '--copy', 'link'))).toBe('./c:x\n./sub/kept\n');
});

test.each([
  ['echo text | tee p/a p/b p/c; chmod 0 p/a p/b', /cannot read .*p\/[ab]: permission denied/],
  ['mkdir -m 0 p/d', /cannot read .*p\/d\/?: permission denied/],
  [String.raw`touch "$(printf 'p/caf\351')"`, /cannot read .*p\/caf.: its name is not UTF-8/],
])('a copy names what it cannot read, after: %s', async (prepare, message) => {
  const user = newUser({ ordinary: true });
  await user.exec(['sh', '-c', `mkdir p; ${prepare}`]);
  const told = {
    stderr: expect.stringMatching(new RegExp(`^(\\.{3} .*\n)*tender: ${message.source}\n  .*\n$`)),
  };
  expect(await user.tender('run -q --hold --name a --copy p -- true')).toMatchObject({ code: 125, ...told });
  expect(await user.tender('cp p a:')).toMatchObject({ code: 1, ...told });
  await user.exec(['chmod', '-R', 'u+rwx', 'p']);
});

test('an interrupted --output leaves no part of the file, and releases the machine', async () => {
  const user = newUser();
  const run = user.tender('run -q --output big -- truncate -s 5G big');
  const fetched = () => readdirSync(user.cwd).some((name) => statSync(join(user.cwd, name)).size > 2 ** 22);
  await expect.poll(fetched).toBe(true);
  run.child.kill('SIGINT');
  expect(await run).toMatchObject({ code: 130, stderr: '' });
  expect([readdirSync(user.cwd), user.remains()]).toEqual([[], []]);
});

test('user data has run before the command does, and what it ignored is reported', async () => {
  const user = newUser();
  const config = `#cloud-config
hostname: box
packages: [jq]
bootcmd: ['echo boot >> /order']
write_files:
  - { path: /usr/local/bin/greet, permissions: 0755, content: "#!/bin/sh\\necho greet" }
runcmd:
  - [sh, -c, 'greet >> /order']
`;
  write(user.cwd, {
    'init.yaml': `\uFEFF${config.replaceAll('\n', '\r\n')}`,
    'bad.yaml': '#cloud-config\nruncmd: [\n',
  });
  const { stdout, stderr } = await user.tender(sh('cat /order; hostname', '--user-data', 'init.yaml'));
  expect(stdout).toBe('boot\ngreet\nbox\n');
  expect(stderr).toContain('warning: user data: ignored packages');

  const bad = await user.tender('run --user-data bad.yaml -- true');
  expect([bad.code, bad.stderr]).toEqual([2, expect.stringMatching(/not valid YAML.* line 3/)]);
  expect((await user.json('get bids')).items).toHaveLength(1);
});

test('a daemon that started by itself stays for a held machine, and leaves once idle', async () => {
  const user = newUser({ env: { TENDER_IDLE_SECONDS: '1' } });
  // The guest outlasts the idle time, and then shuts itself down.
  const outlast = 'setsid sh -c "sleep 3; kill -9 -1" </dev/null >/dev/null 2>&1 &';
  await user.ok(['run', '--hold', '--name', 'a', '--', 'sh', '-c', outlast]);
  const { pid } = await user.json('status');
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(user.remains()).toEqual([]);
  expect((await user.json('get contract a')).status).toMatchObject({
    phase: 'Released',
    reason: 'GuestPoweroff',
  });
});
