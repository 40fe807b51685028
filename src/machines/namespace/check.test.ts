import { expect, test } from 'vitest';
import { namespacesFix } from './check.ts';

test.each([
  [
    { 'kernel.apparmor_restrict_unprivileged_userns': '1' },
    '-w kernel.apparmor_restrict_unprivileged_userns=0',
  ],
  [{ 'kernel.unprivileged_userns_clone': '0' }, '-w kernel.unprivileged_userns_clone=1'],
  [{ 'user.max_user_namespaces': '0' }, '-w user.max_user_namespaces=15000'],
  [{ 'kernel.unprivileged_userns_clone': '1' }, '--privileged'],
])('with %j, the fix is %s', (sysctls, fix) => {
  expect(namespacesFix((name) => sysctls[name])).toContain(fix);
});
