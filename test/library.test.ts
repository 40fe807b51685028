import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { Api } from '../src/client/api.ts';
import { getMachine, rent, TenderError } from '../src/client/index.ts';
import { Machine } from '../src/client/machine.ts';
import { checkout, newUser } from './support/tender.ts';

test('a machine runs commands side by side, and can be found again by name', async () => {
  const { home, remains } = newUser();
  const phases = new Set();
  const machine = await rent({
    home,
    name: 'lib',
    hold: true,
    onProgress: ({ status }) => phases.add(status.phase),
  });
  expect(phases).toContain('Held');
  const results = await Promise.all([
    machine.exec('echo out; echo err >&2; exit 4'),
    machine.exec(['cat'], { stdin: 'in' }),
    machine.exec(['sh', '-c', 'echo $PWD $A'], { cwd: '/tmp', env: { A: 'b' } }),
  ]);
  expect(results).toEqual([
    { exitCode: 4, stdout: 'out\n', stderr: 'err\n' },
    { exitCode: 0, stdout: 'in', stderr: '' },
    { exitCode: 0, stdout: '/tmp b\n', stderr: '' },
  ]);

  const [stop, stdout] = [new AbortController(), new PassThrough()];
  stdout.once('data', () => stop.abort(new Error('enough')));
  await expect(machine.exec('echo begun; sleep 1000', { signal: stop.signal, stdout })).rejects.toThrow(
    'enough',
  );

  await (await getMachine('lib', { home })).release();
  expect(remains()).toEqual([]);
  await machine.release();
  await expect(machine.exec(['true'])).rejects.toMatchObject({ reason: 'Released' });
});

test('a failure is a TenderError with a reason and a next step', async () => {
  const { home } = newUser();
  const error = await rent({ home, cpus: 4096 }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TenderError);
  expect(error).toMatchObject({ reason: 'TooLarge', next: expect.any(String) });
  await expect(rent({ home, mem: 'lots' })).rejects.toThrow('spec.mem: expected a size');
  await expect(rent({ home, memory: '1G' })).rejects.toThrow('spec.memory: unknown field');
  await expect(getMachine('nothing', { home })).rejects.toMatchObject({ reason: 'NotFound' });
});

test('a guest whose host key is not the signed one is not logged in to', async () => {
  const { home } = newUser();
  const [a, b] = await Promise.all([rent({ home }), rent({ home })]);
  const contract = structuredClone(a.contract);
  contract.status.contract.hostKeys = b.contract.status.contract.hostKeys;
  await expect(new Machine(new Api({ home }), contract).exec(['true'])).rejects.toMatchObject({
    reason: 'HostKeyMismatch',
  });
  await Promise.all([a.release(), b.release()]);
});

test('a program that forgets to release still ends, and its machine with it', async () => {
  const user = newUser();
  const program = `import { rent } from ${JSON.stringify(join(checkout, 'dist/index.js'))};
    console.log((await (await rent()).exec(['echo', 'hi'])).stdout);`;
  writeFileSync(join(user.cwd, 'forgetful.mjs'), program);
  expect(await user.exec([process.execPath, 'forgetful.mjs'])).toEqual({
    code: 0,
    stdout: 'hi\n\n',
    stderr: '',
  });
  await expect.poll(user.phases).toEqual(['Released']);
});
