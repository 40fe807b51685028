import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { hasInterop, interopDir } from '../support/interop.ts';
import { checkout, newUser } from '../support/tender.ts';

const deno = await ensureProgram('deno');
const renter = () => newUser({ env: { TENDER_DENO: deno } });
const manifest = (kind, spec) => ({
  input: JSON.stringify({ apiVersion: 'socialweb.computer/v1alpha1', kind, metadata: { name: 'a' }, spec }),
});

describe('a sandbox on the market', () => {
  test('passes on its output and exit code, or the cap that stopped it', async () => {
    const user = renter();
    const run = (input, flags = '') => user.tender(`sandbox - -q${flags}`, { input });
    expect(await run('console.log("out"); console.error("err"); Deno.exit(7)')).toEqual({
      code: 7,
      stdout: 'out\n',
      stderr: 'err\n',
    });
    const stopped = (why) => ({
      code: 137,
      stderr: expect.stringMatching(`tender: the program was stopped: ${why}\n$`),
    });
    expect(await run('for (;;);', ' --timeout 2s')).toMatchObject(stopped('its time was up'));
    expect(await run('for (;;) console.error("é".repeat(999))')).toMatchObject(
      stopped('it printed over 1 MiB'),
    );
    expect(
      await run('const all = []; for (;;) all.push(new Uint8Array(1e7).fill(1))', ' --mem 256M'),
    ).toMatchObject(stopped('it ran out of memory'));
    const secret = join(user.home, 'vault/key');
    const imported = await run(
      `import key from ${JSON.stringify(secret)} with { type: "json" }; console.log(key)`,
    );
    expect(imported).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('not found') });

    expect(await run('1', ' --timeout 3m')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('at most'),
    });
    expect(await run('1', ' --mem 9T')).toMatchObject({
      code: 125,
      stderr: expect.stringContaining('this large'),
    });
    expect((await user.phases()).toSorted()).toEqual(['Failed', ...Array(5).fill('Released')]);
  });

  test('is in the library', async () => {
    const user = renter();
    const library = JSON.stringify(pathToFileURL(join(checkout, 'dist/index.js')));
    const script = `const { sandbox } = await import(${library}); console.log(JSON.stringify(await sandbox('console.log(6 * 7)')))`;
    const { stdout } = await user.exec([process.execPath, '--input-type=module', '-e', script]);
    expect(JSON.parse(stdout)).toEqual({ exitCode: 0, timedOut: false, stdout: '42\n', stderr: '' });
    expect(await user.phases()).toEqual(['Released']);
  });

  test('outlives the daemon, is audited, and cannot be logged in to', async () => {
    const user = renter();
    const userData = 'await new Promise((done) => setTimeout(done, 3000)); console.log("late")';
    const contract = manifest('ComputeContract', { computeKind: 'deno', userData });
    await user.ok('apply -f -', contract);
    await expect.poll(async () => (await user.json('get contract a')).status.reason).toMatch(/Running|Held/);
    await user.killDaemon();
    expect(await user.ok('apply -f - --wait', contract)).toContain('late\ncomputecontract/a is Held');
    expect(await user.ok('verify a')).toContain('vm.sandbox');
    for (const command of ['ssh a', 'cp a:x y', 'proxy a 80'])
      expect((await user.tender(command)).stderr).toContain('"a" is a sandbox');
  });

  test('that fails makes "apply --wait" fail, and can be applied again', async () => {
    const user = renter();
    const infra = (userData) =>
      manifest('EphemeralInfra', {
        contracts: [{ name: 'b', state: 'Requested', computeKind: 'deno', userData }],
      });
    expect(await user.tender('apply -f - --wait', infra('console.log("first"); Deno.exit(3)'))).toMatchObject(
      {
        code: 1,
        stdout: expect.stringContaining('first'),
        stderr: expect.stringContaining('entry b: the program exited with code 3'),
      },
    );
    await expect.poll(async () => (await user.json('get ephemeralinfras')).items).toEqual([]);
    expect(await user.ok('apply -f - --wait', infra('console.log("second")'))).toContain(
      'second\nephemeralinfra/a is Complete',
    );
  });

  test.skipIf(!hasInterop)("runs from another implementation's manifests", async () => {
    const user = renter();
    const apply = (name, ...flags) =>
      user.tender(['apply', '-f', join(interopDir, 'manifests', name), ...flags]);
    expect(await apply('deno-sandbox.yaml', '--wait')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/\nquickstart-deno-ok sum=10 on linux.*\n.* is Complete\n$/),
    });

    const waiting = apply('mixed.yaml', '--wait');
    for (const text of [
      'contracts[2].agent',
      'placeholder',
      'quickstart-deno-ok',
      'vm1 is Deployed',
      'waiting for the secret',
    ])
      await waiting.said(text);
    expect(await user.ok('ssh quickstart/vm1 -- cat /root/quickstart')).toBe('quickstart-vm-ok\n');
    await user.ok('secret set contracts/einfra-quickstart-agent1/secrets', {
      input: '[{"path": "/root/token", "value": "hush"}]',
    });
    expect(await waiting).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('quickstart is Deployed'),
    });
    expect(await user.ok('ssh quickstart/agent1 -- cat /root/token')).toBe('hush');
  });
});
