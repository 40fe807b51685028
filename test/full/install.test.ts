import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { lacksChromium, launchChromium, visit } from '../support/browser.ts';
import { canRunNodes } from '../support/cluster.ts';
import { expectGuideToWork, guide } from '../support/guide.ts';
import { sharedCache } from '../support/kubernetes.ts';
import { canRunLts, LTS, ltsFolder } from '../support/lts-node.ts';
import { scratch } from '../support/scratch.ts';
import { checkout, newUser, start } from '../support/tender.ts';

/** npm as a user's shell would run it, without the settings of the npm that runs these tests. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD|NODE_ENV)/.test(name)),
);

async function run(cwd, ...argv) {
  const { code, stdout, stderr } = await start(argv, { cwd, env });
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

/** A new repository that holds the work tree as it is now, with nothing installed or built. */
async function freshClone() {
  const dir = scratch();
  const listed = (flags) => run(checkout, 'git', 'ls-files', '-z', ...flags).then((text) => text.split('\0'));
  const deleted = await listed(['--deleted']);
  for (const path of await listed(['--cached', '--others', '--exclude-standard'])) {
    if (!deleted.includes(path)) cpSync(join(checkout, path), join(dir, path));
  }
  await run(
    dir,
    'sh',
    '-c',
    'git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm all',
  );
  return dir;
}

async function expectConsole(tender) {
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  await tender('run', '--hold', '--name', 'dev');
  const { page, faults } = await visit(browser, (await tender('ui', '--no-open')).trim());
  await page.getByRole('link', { name: 'dev', exact: true }).waitFor();
  expect(faults).toEqual([]);
  await browser.close();
}

/** A rental, the console and a cluster, with the Node that `PATH` has. */
async function expectWorking(program, PATH = env.PATH) {
  const user = newUser({ program, env: { ...sharedCache, PATH } });
  const tender = async (...args) => (await user.exec([program, ...args])).stdout;
  expect(await tender('run', '--name', 'first', '--', 'uname', '-a')).toMatch(/^Linux first /);

  if (!lacksChromium) await expectConsole(tender);
  const programs = canRunNodes && { tender: program, kubectl: await ensureProgram('kubectl') };
  if (programs) await expectGuideToWork(guide('clusters'), { reader: user }, programs);
  return user;
}

async function ltsPath() {
  const PATH = `${ltsFolder()}:${env.PATH}`;
  expect((await start(['node', '--version'], { env: { PATH } })).stdout).toMatch(`v${LTS}.`);
  return PATH;
}

async function expectWorkingProject(source) {
  const project = scratch();
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  await run(project, 'npm', 'install', source);
  const user = await expectWorking(join(project, 'node_modules/.bin/tender'));

  const [, example] = /```js\n([^]*?)```/.exec(readFileSync(join(checkout, 'README.md'), 'utf8'));
  expect(example).toBe(readFileSync(join(checkout, 'examples/library.mjs'), 'utf8'));
  writeFileSync(join(project, 'example.mjs'), example);
  expect(await user.exec([process.execPath, 'example.mjs'], { cwd: project })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Linux .*\n\d+ \/tmp\/package.json\n 0\n$/),
  });
  return project;
}

test('npm start is all that a fresh clone needs', async () => {
  const clone = await freshClone();
  const user = newUser({ program: join(clone, 'dist/tender.cjs') });
  const npm = (...args) => start(['npm', ...args], { cwd: clone, env: { ...env, TENDER_HOME: user.home } });
  const { code, stdout, stderr } = await npm('start');
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^Linux run-/m)]);
  expect(stderr).toMatch(/ms {2}started the local market[^]*ms {2}booted[^]*ms {2}released/);
  expect((await npm('start', '--', 'run', '--', 'sh', '-c', 'exit 7')).code).toBe(7);
});

test('the packed package works, has types, and installs with no install script', async () => {
  const clone = await freshClone();
  const tarball = (await run(clone, 'npm', 'pack')).trim().split('\n').at(-1);
  const project = await expectWorkingProject(join(clone, tarball));
  expect(readFileSync(join(project, 'package-lock.json'), 'utf8')).not.toContain('hasInstallScript');

  const typed = `import { rent, type Machine } from 'tender-compute';
    const machine: Machine = await rent({ mem: '1G', hold: true });
    export const code: number = (await machine.exec(['true'])).exitCode;
    export const phase: 'Held' = machine.contract.status.phase;
    await rent({ cpus: 'two' });`;
  writeFileSync(join(project, 'typed.ts'), typed);
  const tsc = [
    join(checkout, 'node_modules/.bin/tsc'),
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    '--types',
    'node',
    'typed.ts',
  ];
  const { stdout } = await start(tsc, { cwd: project, env });
  expect(stdout.match(/^\S+\(\d+/gm)).toEqual(['typed.ts(4', 'typed.ts(5']);

  if (canRunLts()) await expectWorking(join(project, 'node_modules/.bin/tender'), await ltsPath());
});

test('it installs from a git URL into a project', async () => {
  await expectWorkingProject(`git+file://${await freshClone()}`);
});

test.runIf(canRunLts())(
  "it installs from a git URL globally, with the current LTS's Node and npm",
  async () => {
    const [url, prefix, PATH] = [`git+file://${await freshClone()}`, scratch(), await ltsPath()];
    mkdirSync(join(prefix, 'lib'));
    await run(
      prefix,
      'env',
      `PATH=${PATH}`,
      'npm',
      'install',
      '--global',
      '--install-links',
      '--prefix',
      prefix,
      url,
    );
    await expectWorking(join(prefix, 'bin/tender'), PATH);
  },
);
