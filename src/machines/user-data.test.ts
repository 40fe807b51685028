import fc from 'fast-check';
import { expect, test } from 'vitest';
import { needsCloudInit, planSetup } from './user-data.ts';

const plan = (userData: string, files?) => planSetup({ hostname: 'given', userData, files });
const config = (yaml: string, files?) => plan(`#cloud-config\n${yaml}`, files);
const contentOf = (step) => Buffer.from(step.base64, 'base64').toString();

test.each(['', ' \n', '#cloud-config', '#cloud-config\nruncmd:\n'])('%j does nothing', (userData) => {
  expect(plan(userData)).toEqual({ hostname: 'given', steps: [], warnings: [] });
});

test('a script from Windows runs', () => {
  const { steps } = plan('\uFEFF#!/bin/sh\r\necho hi\r\n');
  expect(steps).toEqual([{ kind: 'run', name: 'script', script: '#!/bin/sh\necho hi\n' }]);
});

test("steps follow cloud-init's order, after the given files", () => {
  const { hostname, steps } = config(
    `runcmd: [a]
ssh_authorized_keys: [key]
write_files: [{ path: /late, defer: yes }, { path: /early }]
hostname: chosen
bootcmd: [b]`,
    [{ path: '/given', content: '', mode: 0o600 }],
  );
  expect(hostname).toBe('chosen');
  const order = ['files[0]', 'bootcmd', 'write_files[1]', 'ssh_authorized_keys', 'write_files[0]', 'runcmd'];
  expect(steps.map(({ name }) => name)).toEqual(order);
});

test('a given file wins over write_files, however its path is spelt', () => {
  const given = [{ path: '/etc/token', content: 'ours', mode: 0o600 }];
  const { steps, warnings } = config('write_files: [{ path: etc/x/..//token, content: theirs }]', given);
  expect(steps.map(contentOf)).toEqual(['ours']);
  expect(warnings).toEqual(['ignored write_files[0]: the rental itself provides that file']);
});

test('the words of a command stay as they were written', () => {
  const [{ script }] = config(`runcmd: [[chmod, 0755, y, 1.10, "it's"], true, "a | b"]`).steps;
  expect(script).toBe(`#!/bin/sh\n'chmod' '0755' 'y' '1.10' 'it'\\''s'\ntrue\na | b\n`);
});

test.each(["'0640'", '0640', "'640'", '416', '0o640'])('permissions: %s is rw-r-----', (permissions) => {
  expect(config(`write_files: [{ path: /a, permissions: ${permissions} }]`).steps[0].mode).toBe(0o640);
});

test.each(['content: hi', 'content: aGk=, encoding: B64', 'content: !!binary aGk=', '<<: { content: hi }'])(
  '%s is decoded',
  (fields) => {
    expect(config(`write_files: [{ path: /a, ${fields} }]`).steps.map(contentOf)).toEqual(['hi']);
  },
);

test.each([
  ['users: [hunter2]', 'ignored users: this key is not supported'],
  ['the password is hunter2: x', 'ignored a key with an odd name: this key is not supported'],
  ['runcmd: hunter2', 'ignored runcmd: its value is not valid'],
  ['hostname: hunter2 x', 'ignored hostname: its value is not valid'],
  ['write_files: [hunter2]', 'ignored write_files[0]: its value is not valid'],
  ['write_files: [{ path: /a, encoding: hunter2 }]', 'ignored write_files[0]: its encoding is not valid'],
  ['write_files: [{ path: /a, owner: hunter2 }]', 'ignored write_files[0].owner: this key is not supported'],
  ['a: b: hunter2', 'ignored the cloud-config: it is not valid YAML (line 2)'],
  ['- hunter2', 'ignored the cloud-config: it is not a mapping'],
])('%j is reported without its content', (yaml, warning) => {
  expect(config(yaml).warnings).toEqual([warning]);
});

test('user data of another kind, or too much of it, is reported', () => {
  expect(plan('echo hi').warnings).toEqual([expect.stringContaining('neither')]);
  expect(plan(`#!${'x'.repeat(2 ** 20)}`).warnings).toEqual([expect.stringContaining('over 1 MiB')]);
});

test('alias bombs are refused', () => {
  const deep = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`);
  const wide = `runcmd: [&a ${'x'.repeat(500_000)}, ${'*a,'.repeat(90)}]`;
  for (const yaml of [`a0: &a0 x\n${deep.join('\n')}`, wide]) {
    expect(config(yaml)).toMatchObject({ steps: [], warnings: [expect.stringContaining('aliases')] });
  }
});

test('warnings are few, short and printable, whatever the input', () => {
  const many = fc.dictionary(fc.string(), fc.jsonValue(), { maxKeys: 40, size: 'max' });
  const inputs = fc.oneof(
    fc.string({ unit: 'binary' }),
    many.map((keys) => JSON.stringify(keys)),
    fc.jsonValue().map((value) => JSON.stringify({ write_files: [value], runcmd: value })),
  );
  fc.assert(
    fc.property(inputs, (yaml) => {
      const { warnings } = config(yaml);
      expect(warnings.length).toBeLessThanOrEqual(21);
      for (const warning of warnings) expect(warning).toMatch(/^[ -~]{1,200}$/);
    }),
  );
});

test.each([
  [false, ''],
  [false, '#!/bin/sh\necho packages: [git]'],
  [false, '#cloud-config\nruncmd: [date]\nwrite_files: [{ path: /a, owner: root }]'],
  [false, '#cloud-config\nruncmd: {'],
  [true, '#cloud-config\npackages: [git]'],
  [true, '#cloud-config\nwrite_files: [{ path: /a, owner: www-data }]'],
  [true, '#cloud-config\nruncmd: [systemctl enable --now web]'],
  [true, '#cloud-config\nruncmd: [[systemctl, start, web]]'],
  [true, 'Content-Type: multipart/mixed; boundary="x"\n'],
  [true, '## template: jinja\n#cloud-config\n'],
])('needsCloudInit is %s for %j', (needs, userData) => {
  expect(needsCloudInit(userData)).toBe(needs);
});
