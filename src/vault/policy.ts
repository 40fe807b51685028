/** All that Tender asks of a server, as a policy in HCL. */
export function vaultPolicy({ mount, prefix }: { mount: string; prefix: string }): string {
  const rules = {
    [`${mount}/data/${prefix}/*`]: ['create', 'read', 'update'],
    [`${mount}/metadata/${prefix}/*`]: ['list', 'delete'],
    'auth/token/lookup-self': ['read'],
    'auth/token/renew-self': ['update'],
  };
  return Object.entries(rules)
    .map(([path, verbs]) => `path "${path}" { capabilities = ["${verbs.join('", "')}"] }\n`)
    .join('');
}
