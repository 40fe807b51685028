import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { splice } from '../../src/host/streams.ts';
import { openChannel } from '../../src/machines/channel.ts';

export const MIB = 1024 * 1024;

export function machineSpec(overrides = {}) {
  return {
    id: randomUUID(),
    hostname: 'guest',
    cpus: 1,
    memBytes: 1024 * MIB,
    diskBytes: 10_240 * MIB,
    ...overrides,
  };
}

/** False when a test has to skip. On CI nothing may, so this throws instead. */
export function canTest(missing: string[]) {
  if (missing.length > 0 && process.env.CI === 'true') throw new Error(`missing: ${missing.join('; ')}`);
  return missing.length === 0;
}

export async function canRun(makeDriver) {
  const findings = await makeDriver({ dir: 'unused' }).check();
  return canTest(findings.filter(({ status }) => status === 'failed').map(({ detail }) => detail));
}

/** Runs a program to its end. Its stdin stays open unless there is `input`. */
export function execute(program, args, input?) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, TERM: 'xterm' } });
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  child.stdin.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);
  const result = once(child, 'close').then(([code]) => ({ code, ...output }));
  return Object.assign(result, { child, output });
}

/** Boots and provisions a guest, and lets the system's OpenSSH reach it as `guest`, with its host key pinned. */
export async function bootGuest(
  driver,
  {
    spec = machineSpec(),
    userData = '',
    files: given = [],
    cloudInit = false,
    onCall = (call) => call.destroy(),
  } = {},
) {
  const folder = mkdtempSync(join(tmpdir(), 'tender-test-'));
  const key = join(folder, 'key');
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key]);
  const files = [
    ...given,
    { path: '/root/.ssh/authorized_keys', content: readFileSync(`${key}.pub`, 'utf8'), mode: 0o600 },
  ];

  await driver.start(spec);
  const channel = await openChannel(await driver.connect(spec.id), onCall);
  const report = await channel.provision({ hostname: spec.hostname, userData, files, cloudInit });

  const listener = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    socket.on('error', () => {});
    guest.channel.dial(22).then(
      (stream) => splice(socket, stream),
      () => socket.destroy(),
    );
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const config = join(folder, 'config');
  const [{ type, publicKey }] = report.hostKeys;
  writeFileSync(join(folder, 'known'), `guest ${type} ${publicKey}\n`);
  writeFileSync(
    config,
    `Host guest
      HostName 127.0.0.1
      Port ${listener.address().port}
      User root
      IdentityFile ${key}
      IdentitiesOnly yes
      HostKeyAlias guest
      UserKnownHostsFile ${folder}/known
      StrictHostKeyChecking yes
      BatchMode yes
      LogLevel error`,
  );

  const guest = {
    id: spec.id,
    channel,
    report,
    config,
    key,
    ssh: (args, input?) => execute('ssh', ['-F', config, ...args], input),
    run: (command, input = '') => guest.ssh(['guest', command], input),
    stdout: async (command) => (await guest.run(command)).stdout.trim(),
    async stop() {
      listener.close();
      guest.channel.close();
      await driver.destroy(spec.id);
      rmSync(folder, { recursive: true, force: true });
    },
  };
  return guest;
}
