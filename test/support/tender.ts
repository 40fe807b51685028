import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
} from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { scratch } from './scratch.ts';

export const checkout = fileURLToPath(new URL('../..', import.meta.url));

/** A stderr with nothing but the progress that any command shows on a busy host. */
export const ONLY_PROGRESS = expect.stringMatching(/^(\.\.\. .*\n)*$/);

const NOBODY = 65_534;

/** Options with which a spawned program is not root's. */
export const ordinaryIds = () => (process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {});

/** Starts a program. The result resolves when it ends, and shows its output meanwhile. Stdin stays open if `input` is null. */
export function start(argv, { input = '', ...options } = {}) {
  const child = spawn(argv[0], argv.slice(1), options);
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);
  onTestFinished(() => void child.kill('SIGKILL'));
  const ended = once(child, 'close').then(([code, signal]) => ({ code: code ?? signal, ...output }));
  const said = (text) => expect.poll(() => output.stdout + output.stderr, { interval: 1 }).toContain(text);
  return Object.assign(ended, { child, output, said });
}

/** With `prepare`, the project `scaled` puts each new home on its servers. */
export const newHomes = { prepare: undefined };

/**
 * The built `tender` command, with an empty home and an empty working folder of its own.
 * When the test ends its machines are released and its daemon is stopped.
 */
export function newUser({ env = {}, ordinary = false, homeName = 'home', wrapper = [], program } = {}) {
  const dir = scratch();
  const [home, cwd] = [join(dir, homeName), join(dir, 'work')];
  mkdirSync(cwd);
  const ids = ordinary ? ordinaryIds() : {};
  newHomes.prepare?.(home);
  if (ids.uid)
    for (const path of ['', ...readdirSync(dir, { recursive: true })])
      chownSync(join(dir, path), NOBODY, NOBODY);
  const bin = program ?? join(ids.uid ? copyOfPackage(dir) : checkout, 'dist/tender.cjs');
  const options = { cwd, ...ids, env: { PATH: process.env.PATH, HOME: dir, ...env, TENDER_HOME: home } };
  const argv = [...wrapper, process.execPath, bin];

  const user = {
    home,
    cwd,
    argv,
    exec: (command, more = {}) =>
      start(command, { ...options, ...more, env: { ...options.env, ...more.env } }),
    tender: (args, more) =>
      user.exec([...argv, ...(typeof args === 'string' ? args.split(' ') : args)], more),
    /** Its stdout, once it has succeeded. */
    async ok(args, more) {
      const { code, stdout, stderr } = await user.tender(args, more);
      expect(code, `tender ${args}: ${stderr}`).toBe(0);
      return stdout;
    },
    json: async (args) => JSON.parse(await user.ok(`${args} -o json`)),
    phases: async () => (await user.json('get contracts')).items.map(({ status }) => status.phase),
    /** Sets fields in the spec of a component, such as `bidder local-1`, and waits until it has taken them in. */
    async change(component, fields, phase = 'Ready') {
      const { apiVersion, kind, metadata, spec } = await user.json(`get ${component}`);
      const object = { apiVersion, kind, metadata: { name: metadata.name }, spec: { ...spec, ...fields } };
      await user.ok('apply -f -', { input: JSON.stringify(object) });
      const settled = async () => {
        const now = await user.json(`get ${component}`);
        return now.status.observedGeneration === now.metadata.generation && now.status.phase;
      };
      await expect.poll(settled).toBe(phase);
    },
    async killDaemon() {
      const { pid } = await user.json('status');
      process.kill(pid, 'SIGKILL');
      await expect.poll(() => isRunning(pid)).toBe(false);
    },
    remains: () => remainsOf(home),
  };
  onTestFinished(async () => {
    const flags = program ? ['--release'] : ['--release', '--evict'];
    const down = spawn(argv[0], [...argv.slice(1), 'down', ...flags], { ...options, stdio: 'ignore' });
    await once(down, 'close');
    expect(user.remains()).toEqual([]);
  });
  return user;
}

export function isRunning(pid) {
  return /^\d+ \(.*\) [^ZX]/.test(attempt(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '');
}

/** Every file, process, mount and loop device of a home's guests. */
function remainsOf(home) {
  const folders = ['machines', 'qemu', 'firecracker', 'sandboxes'].map((name) => join(home, name));
  const files = folders.flatMap((folder) => (existsSync(folder) ? readdirSync(folder) : []));
  const inside = (read) => {
    const text = attempt(read);
    return folders.some((folder) => text?.includes(folder));
  };
  const pids = readdirSync('/proc').filter((pid) => /^\d+$/.test(pid));
  const processes = pids.filter(
    (pid) =>
      inside(() => readlinkSync(`/proc/${pid}/fd/2`)) ||
      inside(() => readFileSync(`/proc/${pid}/mountinfo`, 'utf8')),
  );
  const loops = readdirSync('/sys/block').filter((name) =>
    inside(() => readFileSync(`/sys/block/${name}/loop/backing_file`, 'utf8')),
  );
  return [...files, ...processes.map((pid) => `process ${pid}`), ...loops];
}

/** The checkout may be where only root can read it. */
function copyOfPackage(dir) {
  const copy = join(dir, 'package');
  const runtime = ['libsql', '@libsql', '@neon-rs', 'detect-libc'].map((name) => `node_modules/${name}`);
  for (const path of ['package.json', 'dist', ...runtime])
    cpSync(join(checkout, path), join(copy, path), { recursive: true });
  chmodSync(copy, 0o755);
  return copy;
}

function attempt(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}
