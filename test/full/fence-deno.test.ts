import { chmodSync, chownSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { findProgram } from '../../src/host/programs.ts';
import { GUEST_NETWORK } from '../../src/machines/fence/rules.ts';
import { canTest } from '../support/guests.ts';
import { canMakeInternet, driverOn, FORBIDDEN, INTERNET, makeInternet } from '../support/internet.ts';
import { canRunSandboxes, copyDeno, outcome, processesOf, sandboxSpec } from '../support/sandbox-suite.ts';

const module = new URL('../../src/machines/deno/driver.ts', import.meta.url).href;
const runnable =
  canMakeInternet() &&
  canTest(['slirp4netns', 'nft'].filter((name) => !findProgram(name))) &&
  (await canRunSandboxes());

/** A program that prints what each target answers over HTTP, or how it fails. */
const fetching = (targets) => `const answers = ${JSON.stringify(targets)}.map((target) =>
  fetch('http://' + target).then((response) => response.text(), (error) => error.message + ' ' + error.cause));
console.log(JSON.stringify(await Promise.all(answers)));`;

describe.runIf(runnable).each([
  ['root', undefined],
  ['an ordinary user', 65_534],
])('the network of sandboxes, as %s', (_, uid) => {
  let internet, folder, dir, driver;

  beforeAll(async () => {
    internet = await makeInternet();
    folder = mkdtempSync(join(tmpdir(), 'tender-test-'));
    if (uid !== undefined) chownSync(folder, uid, uid);
    dir = join(folder, "a user's machines");
    const deno = await copyDeno(folder);
    const host = { run: (...argv) => internet.host.run('env', `TENDER_DENO=${deno}`, ...argv) };
    driver = await driverOn(host, { module, name: 'denoDriver', options: { dir }, uid });
  });

  afterAll(async () => {
    for (const id of (await driver?.list()) ?? []) await driver.destroy(id);
    await internet?.stop();
    if (folder) rmSync(folder, { recursive: true, force: true });
  });

  async function run(source, options) {
    const spec = sandboxSpec(source, { timeoutMs: 30_000, ...options });
    await driver.start(spec);
    const { result } = await outcome(driver, spec.id);
    // Nor does slirp4netns outlive the program.
    await expect.poll(processesOf(join(dir, spec.id))).toEqual([]);
    return result;
  }

  async function answers(targets, options = {}) {
    const result = await run(fetching(targets), { net: true, ...options });
    expect(result).toMatchObject({ exitCode: 0, stderr: '' });
    return JSON.parse(result.stdout);
  }

  /** Covers a file on the stand-in host until the test ends. */
  function cover(file, content, mode) {
    const stand = join(folder, `cover-${mode}`);
    writeFileSync(stand, content);
    chmodSync(stand, mode);
    internet.host.sh(`mount --bind ${stand} ${file}`);
    onTestFinished(() => void internet.host.sh(`umount ${file}`));
  }

  test('with the network, public addresses are reached and no others, whatever a name resolves to', async () => {
    const forbidden = [...Object.values(FORBIDDEN), 'private.test', 'localhost', GUEST_NETWORK.gateway];
    expect(await answers(['internet.test', INTERNET, ...forbidden])).toEqual([
      `reached ${INTERNET}`,
      `reached ${INTERNET}`,
      ...forbidden.map(() => expect.stringContaining('Connection refused')),
    ]);
  });

  test("an operator's range opens", async () => {
    const { lanPrivate, hostPrivate } = FORBIDDEN;
    expect(await answers([lanPrivate, hostPrivate], { allow: [`${lanPrivate}/32`] })).toEqual([
      `reached ${lanPrivate}`,
      expect.stringContaining('Connection refused'),
    ]);
  });

  test('modules are still not fetched', async () => {
    writeFileSync(join(internet.files, 'a.js'), 'console.log("fetched")', { mode: 0o644 });
    expect(await run("import 'http://internet.test/a.js';", { net: true })).toMatchObject({
      exitCode: 1,
      stdout: '',
      stderr: expect.stringContaining('fetches no modules'),
    });
  });

  test('the caps hold with no daemon', async () => {
    expect(await run('for (;;);', { net: true, timeoutMs: 1000 })).toMatchObject({ stoppedBy: 'Time' });
  });

  test.each([
    ['fails', 0o755, 'broken_on_purpose'],
    ['is missing', 0o644, 'without nft'],
  ])('where nft %s, only a sandbox that wants no network starts', async (_how, mode, why) => {
    cover(findProgram('nft', '/usr/sbin'), '#!/bin/sh\nbroken_on_purpose\n', mode);
    const spec = sandboxSpec('', { net: true });
    await expect(driver.start(spec)).rejects.toMatchObject({
      reason: 'StartFailed',
      message: expect.stringContaining(why),
    });
    expect(await driver.list()).not.toContain(spec.id);
    expect((await driver.check()).filter(({ status }) => status === 'failed')).toEqual([]);
    expect(await answers([INTERNET], { net: false })).toEqual([
      expect.stringContaining('Requires net access'),
    ]);
  });
});
