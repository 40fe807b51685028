import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { needsCloudInit, planSetup } from '../machines/user-data.ts';
import { foreignFetch, foreignReport } from './foreign-guest.ts';
import { composeUserData } from './user-data.ts';

const KEY = 'ssh-ed25519 AAAA tender';

/** What a guest would do with the composed data. */
function plan(userData) {
  const { steps, warnings } = planSetup({ hostname: 'a', userData: composeUserData(userData, [`${KEY}\n`]) });
  const step = (name) => steps.find((each) => each.name === name);
  const content = (name) => Buffer.from(step(name).base64, 'base64').toString();
  return { step, content, warnings, keys: content('ssh_authorized_keys').trim().split('\n') };
}

test.each([
  ['nothing', undefined, []],
  ['only comments', '#cloud-config\n# later\n', []],
  ['no header', 'hostname: web', []],
  ['a document marker', '#cloud-config\n---\nhostname: web', []],
  ['JSON', '{"hostname": "web"}', []],
  ['a BOM and CRLF', '\uFEFF#cloud-config\r\nssh_authorized_keys:\r\n  - mine\r\n', ['mine']],
  ['an empty list of keys', 'ssh_authorized_keys:\nhostname: web', []],
  ['one key as text', 'ssh_authorized_keys: mine', ['mine']],
  ['keys given twice', 'ssh_authorized_keys: [old]\nssh_authorized_keys: [mine]', ['mine']],
  ['an anchor among the keys', 'ssh_authorized_keys: [&k mine]\nruncmd: [[echo, *k]]', ['mine']],
  ['keys by alias', 'bootcmd: &k [mine]\nssh_authorized_keys: *k', ['mine']],
])('user data with %s lets the requester in', (_title, userData, own) => {
  expect(plan(userData)).toMatchObject({ keys: [...own, KEY], warnings: [] });
});

test('a script is written with Unix line ends, and run', () => {
  const { step, content } = plan('\uFEFF\n#!/bin/sh\r\necho "é: $1"\r\n');
  expect(content('write_files[0]')).toBe('#!/bin/sh\necho "é: $1"\n');
  expect(step('write_files[0]').mode).toBe(0o700);
  expect(step('runcmd').script).toContain(step('write_files[0]').path);
});

test('scalars mean to the guest what they would have meant untouched', () => {
  const userData = `#cloud-config
write_files:
  - { path: /a, permissions: 0644, content: "yes", append: true }
  - { path: /b, permissions: '0755', content: !!binary aGk= }
  - path: /c
    content: |
      one

        two
runcmd:
  - [chmod, 0755, y]
`;
  const { steps } = planSetup({ hostname: 'a', userData });
  const composed = plan(userData);
  expect(steps.map(({ name }) => composed.step(name))).toEqual(steps);
  expect(composed.step('write_files[0]').mode).toBe(0o644);
});

test.each(['runcmd: [', 'echo hi', '- a', 'runcmd: *missing'])(
  '%j is refused with a next step',
  (userData) => {
    expect(() => composeUserData(userData, [KEY])).toThrow(
      expect.objectContaining({ reason: 'InvalidUserData', next: expect.any(String) }),
    );
  },
);

test.each([
  [undefined, ''],
  ['#!/bin/sh\ntrue', ''],
  ['bootcmd:\n  - mine', 'mine\n'],
  ['bootcmd: [mine]', 'mine\n'],
  ['runcmd: &c [mine]\nbootcmd: *c', 'mine\n'],
])('the first command runs before anything in %j', (userData, own) => {
  const first = "fetch 'a: b' || { exit 1; }";
  const { steps } = planSetup({ hostname: 'a', userData: composeUserData(userData, [KEY], { boot: first }) });
  expect(steps[0].script).toBe(`#!/bin/sh\n${first}\n${own}`);
});

test.each([undefined, '#!/bin/sh\ntrue', 'runcmd:\n  - mine', 'runcmd: [mine]', 'hostname: b'])(
  "the commands for other implementations go around %j, and leave the plan of Tender's guests as it is",
  (own) => {
    const [first, last] = [foreignFetch('https://renter.test/a', 'api://a'), foreignReport([KEY])];
    const [userData, plain] = [composeUserData(own, [KEY], { first, last }), composeUserData(own, [KEY])];
    expect(parse(userData).runcmd).toEqual([first, ...(parse(plain).runcmd ?? []), last]);
    expect(needsCloudInit(userData)).toBe(false);
    expect(planSetup({ hostname: 'a', userData })).toEqual(planSetup({ hostname: 'a', userData: plain }));
  },
);
