import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { aGateway } from './gateway.ts';

/** A gateway with its SshServer, and OpenSSH set up to reach it as the host `gateway`. */
export async function anSshGateway(options) {
  const gateway = await aGateway(options);
  const { operator } = gateway;
  const status = async () => (await operator.json('get sshserver gateway')).status;
  await expect.poll(status).toMatchObject({ phase: 'Ready' });
  const { port } = await status();

  const config = join(operator.cwd, 'ssh_config');
  const settings = {
    HostName: '127.0.0.1',
    Port: port,
    IdentitiesOnly: 'yes',
    IdentityAgent: 'none',
    StrictHostKeyChecking: 'accept-new',
    UserKnownHostsFile: join(operator.cwd, 'known_hosts'),
  };
  writeFileSync(
    config,
    Object.entries(settings)
      .map((pair) => `${pair.join(' ')}\n`)
      .join(''),
  );

  let keys = 0;
  /** The path of a new private key. */
  function newKey(type = 'ed25519') {
    const path = join(operator.cwd, `key-${++keys}`);
    execFileSync('ssh-keygen', [
      '-q',
      '-t',
      type,
      ...(type === 'rsa' ? ['-b', '2048'] : []),
      '-N',
      '',
      '-f',
      path,
    ]);
    return path;
  }

  /** A member who has claimed a key. `ssh(command, {as, flags, key})` logs in as `handle + as`. */
  async function member(name) {
    const person = await gateway.member(name);
    async function page(method, path, body) {
      const headers = { cookie: person.cookie, origin: gateway.url, 'content-type': 'application/json' };
      const reply = await fetch(`${gateway.url}/console/v1${path}`, {
        method,
        headers,
        body: JSON.stringify(body),
      });
      expect(reply.ok, await reply.clone().text()).toBe(true);
      return reply.json();
    }
    const claim = (key) => page('POST', '/keys', { key: readFileSync(`${key}.pub`, 'utf8') });
    const own = newKey();
    await claim(own);
    const argv = ({ as = '', key = own, flags = [] } = {}) => [
      '-F',
      config,
      '-i',
      key,
      '-o',
      `User=${person.handle}${as}`,
      ...flags,
    ];
    const ssh = (command, how = {}) =>
      operator.exec(['ssh', ...argv(how), 'gateway', ...(command ? [command] : [])], {
        input: '',
        ...how.exec,
      });
    const contracts = async () => (await operator.json(`get contracts -n ${person.workspace}`)).items;
    const running = async () =>
      (await contracts())
        .filter((each) => !['Released', 'Failed'].includes(each.status.phase))
        .map(({ metadata }) => metadata.name);
    return { ...person, key: own, page, claim, argv, ssh, contracts, running };
  }

  return { ...gateway, port, config, status, newKey, member };
}
