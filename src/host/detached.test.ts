import { spawnSync } from 'node:child_process';
import { existsSync, openSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { scratch } from '../../test/support/scratch.ts';
import { inspectDetached, killDetached, spawnDetached } from './detached.ts';

function setUp(script: string) {
  const cwd = scratch();
  const record = join(cwd, 'record');
  const command = { argv: ['sh', '-c', script], cwd, env: { PATH: '/usr/bin:/bin' }, log: join(cwd, 'log') };
  const log = () => readFileSync(command.log, 'utf8');
  onTestFinished(() => killDetached(record));
  return { cwd, record, command, log };
}

/** Spawns from a process of its own, which is killed just before the record is in place, or after the spawn. */
function spawnAndDie({ record, command }, when: 'before' | 'after', stdio = []) {
  const program = `
    import fs from 'node:fs';
    import { syncBuiltinESMExports } from 'node:module';
    import { spawnDetached } from ${JSON.stringify(new URL('detached.ts', import.meta.url))};
    const die = () => process.kill(process.pid, 'SIGKILL');
    if (${when === 'before'}) fs.renameSync = die;
    syncBuiltinESMExports();
    await spawnDetached(...${JSON.stringify([record, command])});
    die();`;
  const args = ['--import', 'tsx', '--input-type=module', '-e', program];
  expect(spawnSync(process.execPath, args, { stdio }).signal).toBe('SIGKILL');
}

function isLive(pid) {
  try {
    return readFileSync(`/proc/${Number(pid)}/cmdline`).length > 0;
  } catch {
    return false;
  }
}

describe.runIf(process.platform === 'linux')('a detached process', () => {
  test('outlives its parent, gets none of its descriptors, and is killed with its group', async () => {
    const made = setUp('sleep 600 & echo $!; wait');
    const secret = join(made.cwd, 'secret');
    spawnAndDie(made, 'after', [...Array(40).fill('ignore'), openSync(secret, 'w')]);
    await expect.poll(made.log).toMatch(/\d+\n/);
    expect(inspectDetached(made.record)).toBe('Running');
    const fds = `/proc/${Number(made.log())}/fd`;
    await expect.poll(() => readdirSync(fds).map((fd) => readlinkSync(join(fds, fd)))).not.toContain(secret);
    await expect(spawnDetached(made.record, made.command)).rejects.toMatchObject({
      reason: 'AlreadyRunning',
    });

    await killDetached(made.record);
    expect(inspectDetached(made.record)).toBe('Exited');
    expect(isLive(made.log())).toBe(false);
  });

  test('never runs if its parent dies before recording it', async () => {
    const made = setUp('touch ran');
    spawnAndDie(made, 'before');
    const { pid } = JSON.parse(readFileSync(`${made.record}.new`, 'utf8'));
    await expect.poll(() => isLive(pid)).toBe(false);
    expect(inspectDetached(made.record)).toBe('Absent');
    expect(existsSync(join(made.cwd, 'ran'))).toBe(false);
  });

  test.each([
    ['is given time to leave', 'echo bye; exit', 10_000, 'up\nbye\n'],
    ['is killed if it stays', '', 20, 'up\n'],
  ])('%s', async (_title, handler, graceMs, output) => {
    const { record, command, log } = setUp(`trap '${handler}' TERM; sleep 600 & echo up; wait`);
    await spawnDetached(record, command);
    await expect.poll(log).toBe('up\n');
    await killDetached(record, { graceMs });
    expect([inspectDetached(record), log()]).toEqual(['Exited', output]);
  });

  test('is not confused with a stranger that has its pid', async () => {
    const { cwd, record, command } = setUp('exec sleep 600');
    await spawnDetached(record, command);
    const stale = join(cwd, 'stale');
    const change = (fields) =>
      writeFileSync(stale, JSON.stringify({ ...JSON.parse(readFileSync(record, 'utf8')), ...fields }));

    for (const [fields, state] of [
      [{ startTime: '1' }, 'Exited'],
      [{ bootId: 'earlier' }, 'Rebooted'],
    ]) {
      change(fields);
      expect(inspectDetached(stale)).toBe(state);
      await killDetached(stale);
      expect(inspectDetached(record)).toBe('Running');
    }
    change({ version: 2 });
    expect(() => inspectDetached(stale)).toThrow('another version');
  });
});
