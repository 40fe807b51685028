import { once } from 'node:events';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { hasReason } from '../../src/host/errors.ts';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { denoDriver } from '../../src/machines/deno/driver.ts';
import { driverUnderTest, lifecycleSuite } from './driver-suite.ts';
import { canTest, machineSpec, MIB } from './guests.ts';
import { scratch } from './scratch.ts';

const IDLE = 'setInterval(() => {}, 1e6);';

/** Installs Deno if it is missing. */
export async function canRunSandboxes() {
  const driver = denoDriver({ dir: 'unused' });
  const missing = (await driver.check())
    .filter(({ status }) => status === 'failed')
    .map(({ detail }) => detail);
  if (missing.length === 0) await driver.prepare(undefined, {}).catch((error) => missing.push(error.message));
  return canTest(missing);
}

/** For another user, to whom the cache may be closed. */
export async function copyDeno(folder) {
  copyFileSync(await ensureProgram('deno'), join(folder, 'deno'));
  return join(folder, 'deno');
}

export function sandboxSpec(source, { net = false, timeoutMs = 120_000, ...rest } = {}) {
  return machineSpec({ program: { source, net, timeoutMs }, ...rest });
}

/** Waits as a bidder does: for the stream to close, and then looks once. */
export async function outcome(driver, id) {
  const carried = await driver
    .connect(id)
    .then(text, (error) => (hasReason(error, 'NotRunning') ? '' : error));
  expect(carried).toBe('');
  return driver.inspect(id);
}

async function run(source, options?) {
  const { driver } = driverUnderTest(denoDriver);
  const spec = sandboxSpec(source, options);
  await driver.start(spec);
  const { state, result } = await outcome(driver, spec.id);
  expect(state).toBe('Finished');
  return result;
}

function read(file) {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}

/** A way to list the living processes of the sandbox that has this folder, even once that is gone. */
export function processesOf(folder) {
  const group = new RegExp(`\\) [^ZX] \\d+ ${JSON.parse(read(join(folder, 'process.json'))).pid} `);
  return () => readdirSync('/proc').filter((pid) => group.test(read(`/proc/${pid}/stat`)));
}

/** A sandbox that idles, with the host's pids of its processes. */
async function idle(source = '', options = {}) {
  const { dir, driver } = driverUnderTest(denoDriver);
  const spec = sandboxSpec(source + IDLE, options);
  await driver.start(spec);
  const pids = processesOf(join(dir, spec.id));
  const running = (start) => Number(pids().find((pid) => read(`/proc/${pid}/cmdline`).startsWith(start)));
  return {
    dir,
    driver,
    id: spec.id,
    pids,
    deno: running('/deno/deno'),
    supervisor: running(process.execPath),
  };
}

/** What the deno driver must do, as root and as an ordinary user alike. */
export function sandboxSuite() {
  lifecycleSuite(denoDriver, { spec: { program: sandboxSpec(IDLE).program } });

  test('check reports on what a sandbox needs', async () => {
    const names = (await denoDriver({ dir: 'unused' }).check()).map(({ name }) => name);
    expect(names).toEqual(expect.arrayContaining(['user namespaces', 'memory limit', 'Deno']));
    expect(names).not.toContain('disk limit');
  });

  test('a program runs once, and its result outlasts the driver and the boot', async () => {
    const { dir, driver } = driverUnderTest(denoDriver);
    // 137 is also what a shell reports of a process that was killed.
    const spec = sandboxSpec(`import { basename } from 'node:path';
      const name: string = basename('/a/exit.json');
      Deno.writeTextFileSync(name, '{"version":1,"code":0}');
      console.log(import.meta.main, [...Deno.readDirSync('.')].map((entry) => entry.name));
      console.error('née');
      Deno.exit(137);`);
    const finished = {
      state: 'Finished',
      result: { exitCode: 137, stdout: 'true [ "exit.json" ]\n', stderr: 'née\n' },
    };
    await driver.start(spec);
    expect(await outcome(driver, spec.id)).toEqual(finished);
    await expect(driver.start(spec)).rejects.toMatchObject({ reason: 'MachineEnded' });

    const record = join(dir, spec.id, 'process.json');
    writeFileSync(record, JSON.stringify({ ...JSON.parse(read(record)), bootId: 'earlier' }));
    expect(await denoDriver({ dir }).inspect(spec.id)).toEqual(finished);
  });

  test('a new driver adopts a running program', async () => {
    const { dir, id, deno } = await idle(`setInterval(() => {
      for (const { name } of Deno.readDirSync('.')) Deno.exit(Number(name));
    }, 5);`);
    const successor = denoDriver({ dir });
    await successor.start(sandboxSpec('Deno.exit(1)', { id }));
    const ended = outcome(successor, id);
    writeFileSync(`/proc/${deno}/root/work/7`, '');
    expect(await ended).toMatchObject({ state: 'Finished', result: { exitCode: 7 } });
  });

  test.each(['deno', 'supervisor'])(
    'a sandbox whose %s is killed from outside has no result',
    async (victim) => {
      const sandbox = await idle();
      const stream = await sandbox.driver.connect(sandbox.id);
      process.kill(sandbox[victim], 'SIGKILL');
      await text(stream);
      expect(await sandbox.driver.inspect(sandbox.id)).toEqual({ state: 'Ended', reason: 'VMMExited' });
    },
  );

  test("a syntax error is the program's failure, and a Deno that does not run is the start's", async () => {
    expect(await run('let = = ;')).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('program.ts:1'),
    });

    const { driver } = driverUnderTest(denoDriver);
    await expect(driver.start(machineSpec())).rejects.toMatchObject({ reason: 'Invalid' });
    vi.stubEnv('TENDER_DENO', '/bin/true');
    onTestFinished(() => void vi.unstubAllEnvs());
    await expect(driver.start(sandboxSpec(''))).rejects.toMatchObject({
      reason: 'StartFailed',
      message: expect.stringContaining('before it was ready'),
    });
    expect(await driver.list()).toEqual([]);
  });

  test('a loop is stopped at its deadline', async () => {
    expect(await run('for (;;);', { timeoutMs: 100 })).toEqual({
      exitCode: -1,
      stoppedBy: 'Time',
      stdout: '',
      stderr: '',
    });
  });

  test('output over the cap is cut between characters, and the program finishes', async () => {
    const { exitCode, stdout, stderr } = await run(`console.log('a' + '😀'.repeat(20_000));
      for (let i = 0; i < 100; i++) Deno.stderr.writeSync(new Uint8Array(1000).fill(255));`);
    expect(exitCode).toBe(0);
    expect(stdout).toBe(`a${'😀'.repeat(16_383)}`);
    expect(stderr).toBe('\uFFFD'.repeat(21_845));
  });

  test('a flood is stopped', async () => {
    expect(await run(`console.log('before'); for (;;) console.error('y'.repeat(1023));`)).toEqual({
      exitCode: -1,
      stoppedBy: 'Output',
      stdout: 'before\n',
      stderr: `${'y'.repeat(1023)}\n`.repeat(64),
    });
  });

  test.each([
    ['heap', 'new Array(1e5).fill(0.5)'],
    ['buffer', 'new Uint8Array(1e6).fill(1)'],
  ])('a %s hog is stopped', async (_, piece) => {
    // It takes over three times its cap, and no more.
    const hog = `const kept = []; while (kept.length < 400) kept.push(${piece}); ${IDLE}`;
    expect(await run(hog, { memBytes: 96 * MIB, timeoutMs: 20_000 })).toMatchObject({
      exitCode: -1,
      stoppedBy: 'Memory',
    });
  });

  test('files together cannot outgrow the disk', async () => {
    const filler = `for (let i = 0; i < 20; i++) { Deno.writeFileSync('f' + i, new Uint8Array(2 ** 20)); console.log(i); }`;
    expect(await run(filler, { diskBytes: 4 * MIB })).toEqual({
      exitCode: 1,
      stdout: '0\n1\n2\n3\n',
      stderr: expect.stringContaining('No space left'),
    });
  });

  test.each([
    ['static', (file) => `import data from '${file}' with { type: 'json' }; console.log(data);`],
    ['dynamic', (file) => `console.log(await import('${file}', { with: { type: 'json' } }));`],
    ['computed', (file) => `console.log(await import(String('${file}'), { with: { type: 'json' } }));`],
  ])('a %s import of a host file is refused, with the reason', async (_, program) => {
    const file = join(scratch(), 'secret.json');
    writeFileSync(file, '"hunter2"');
    chmodSync(dirname(file), 0o755);
    const { exitCode, stdout, stderr } = await run(program(file));
    expect([exitCode, stdout]).toEqual([1, '']);
    expect(stderr).toContain(file);
    expect(stderr).toContain("a sandbox has none of the host's files");
    expect(stderr).not.toContain('hunter2');
  });

  test('subprocesses, FFI, variables, other files, packages and the network are refused', async () => {
    const listener = createServer((socket) => socket.destroy());
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void listener.close());
    const { port } = listener.address();
    const refusals = {
      "new Deno.Command('/deno/deno').outputSync()": '--allow-run',
      "Deno.dlopen('/deno/lib/libc.so.6', {})": 'ffi access',
      'Deno.env.toObject()': 'env access',
      'Deno.hostname()': 'sys access',
      "Deno.readDirSync('/')": 'read access',
      "Deno.writeTextFileSync('/program.ts', '')": 'write access',
      [`Deno.connect({ hostname: '127.0.0.1', port: ${port} })`]: 'net access',
      [`import('http://127.0.0.1:${port}/a.ts')`]: 'import access',
      "import('npm:chalk')": '--no-npm',
      "import('jsr:@std/path')": '--no-remote',
    };
    const attempts = Object.keys(refusals).map(
      (code) =>
        `try { await ${code}; console.log('done') } catch (error) { console.log(JSON.stringify(error.message)) }`,
    );
    const { stdout } = await run(attempts.join('\n'));
    expect(stdout.trim().split('\n')).toEqual(
      Object.values(refusals).map((words) => expect.stringContaining(words)),
    );
  });

  test("beneath Deno's permissions there is nothing of the host, and no privilege", async () => {
    const { dir, id, deno } = await idle();
    const root = `/proc/${deno}/root`;
    const files = readdirSync(root, { recursive: true }).filter(
      (path) => !/\.so(\.\d+)*$|^deno\/cache\//.test(path) && !lstatSync(join(root, path)).isDirectory(),
    );
    expect(files.toSorted()).toEqual(['deno/deno', 'deno/ready.js', 'proc/self/exe', 'program.ts']);
    const writable = [...read(`/proc/${deno}/mounts`).matchAll(/^\S+ (\S+) \S+ rw/gm)].map(
      ([, point]) => point,
    );
    expect(writable).toEqual(['/work', '/deno/cache']);
    expect(read(`/proc/${deno}/environ`)).not.toMatch(/VITEST|PWD/);
    // Deno may still be opening and closing its own files.
    const opened = () => readdirSync(`/proc/${deno}/fd`).map((fd) => readlinkSync(`/proc/${deno}/fd/${fd}`));
    await expect
      .poll(() => opened().filter((path) => /^\/(?!dev\/null$|.*\/deno\/cache\/)/.test(path)))
      .toEqual([]);
    for (const kind of ['user', 'mnt', 'pid', 'net', 'ipc']) {
      expect(readlinkSync(`/proc/${deno}/ns/${kind}`)).not.toBe(readlinkSync(`/proc/self/ns/${kind}`));
    }
    const status = read(`/proc/${deno}/status`);
    for (const fact of [/^Uid:\s+[1-9]/m, /^CapPrm:\s+0+$/m, /^NoNewPrivs:\s+1/m])
      expect(status).toMatch(fact);

    const groups = JSON.parse(read(join(dir, id, 'cgroups.json')));
    const group = (controller) => groups.find(({ controllers }) => controllers.includes(controller))?.path;
    expect(read(`/proc/${deno}/cgroup`).split(id)).toHaveLength(groups.length + 1);
    expect(group('pids') ? read(`${group('pids')}/pids.max`) : read(`/proc/${deno}/limits`)).toMatch(
      /^(Max processes +)?1024\s/m,
    );
    expect(
      group('cpu') ? read(`${group('cpu')}/cpu.max`) + read(`${group('cpu')}/cpu.cfs_quota_us`) : status,
    ).toMatch(/^100000\s|^Cpus_allowed_list:\s+\d+$/m);
  });

  test('destroy leaves nothing', async () => {
    const { dir, driver, id, pids } = await idle("Deno.mkdirSync('locked', { mode: 0 });");
    const cgroups = JSON.parse(read(join(dir, id, 'cgroups.json')));
    expect(pids()).not.toEqual([]);

    await driver.destroy(id);
    expect(pids()).toEqual([]);
    expect(readdirSync(dir)).toEqual([]);
    expect(cgroups.filter(({ path }) => existsSync(path))).toEqual([]);
    expect(read('/proc/self/mountinfo')).not.toContain(id);
  });
}
