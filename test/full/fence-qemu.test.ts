import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { packageFile } from '../../src/host/package.ts';
import { Folder } from '../../src/machines/common/folder.ts';
import { awaitFence } from '../../src/machines/fence/qemu.ts';
import { ensureImage } from '../../src/machines/images/ensure.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { canRun } from '../support/guests.ts';
import { canMakeInternet, FORBIDDEN, INTERNET } from '../support/internet.ts';
import { fetchIn, networkSuite, reached, refused } from '../support/network-suite.ts';

const REPOSITORY = String.raw`mkdir -p greeter/DEBIAN greeter/usr/bin
printf 'Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: a <a@b>\nDescription: greets\n' >greeter/DEBIAN/control
printf '#!/bin/sh\necho hello\n' >greeter/usr/bin/greet
chmod -R 755 greeter
dpkg-deb --build greeter greeter.deb
{
  cat greeter/DEBIAN/control
  printf 'Filename: ./greeter.deb\nSize: %s\nSHA256: %.64s\n' $(wc -c <greeter.deb) "$(sha256sum greeter.deb)"
} >Packages`;

describe.runIf(canMakeInternet() && (await canRun(qemuDriver)))('the network of QEMU guests', () => {
  // The stand-in host could not build it.
  beforeAll(() => ensureImage('base'), 600_000);

  const shared = networkSuite({
    module: new URL('../../src/machines/qemu/driver.ts', import.meta.url).href,
    name: 'qemuDriver',
    vital: packageFile('dist/fence.cjs'),
    bootMs: 600_000,
  });

  test('apt installs a package', async () => {
    execFileSync('sh', ['-ec', REPOSITORY], { cwd: shared.internet.files });
    const { code, stdout, stderr } = await shared.guest.run(`set -e
      rm -f /etc/apt/sources.list.d/*
      echo 'deb [trusted=yes] http://internet.test/ ./' >/etc/apt/sources.list
      apt-get update >&2; apt-get install -y greeter >&2; greet`);
    expect([code, stdout], stderr).toEqual([0, 'hello\n']);
  });

  test("a running VM's allowed ranges can be replaced", async () => {
    const { neighbour, dir } = shared;
    await awaitFence(new Folder(join(dir, neighbour.id)), [`${FORBIDDEN.carrierNat}/32`]);
    expect(await fetchIn(neighbour, FORBIDDEN.carrierNat, FORBIDDEN.lanPrivate, INTERNET)).toEqual({
      ...reached(FORBIDDEN.carrierNat, INTERNET),
      ...refused(FORBIDDEN.lanPrivate),
    });
  });

  test('a VM ends with its filter', async () => {
    const { neighbour, dir, driver } = shared;
    const { pid: group } = JSON.parse(readFileSync(join(dir, neighbour.id, 'process.json'), 'utf8'));
    const filter = readdirSync('/proc').find(
      (pid) =>
        new RegExp(`\\) . \\d+ ${group} `).test(read(`/proc/${pid}/stat`)) &&
        read(`/proc/${pid}/cmdline`).startsWith(process.execPath),
    );
    process.kill(Number(filter), 'SIGKILL');
    await expect.poll(() => driver.inspect(neighbour.id)).toEqual({ state: 'Ended', reason: 'VMMExited' });
  });
});

function read(file) {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}
