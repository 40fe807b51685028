import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { withHome } from './home.ts';
import { ENV, type Figure, medians, run } from './measure.ts';
import { residentMiB, SETTLE_SECONDS } from './usage.ts';

const ROUNDS = 21;
const CONNECTIONS = 200;
/** Each has one machine, and stays within the usual limit of connections. */
const MEMBERS = 4;

const handleOf = (member: number) => `user${member}.tender.test`;

export function gateway(dir: string): Promise<Figure[]> {
  return withHome(dir, async ({ home, tender }) => {
    const json = async <T>(line: string) => JSON.parse((await tender(`${line} -o json`)).stdout) as T;
    await tender('up --profile gateway --shared-kernel trusted');
    const key = join(home, 'key');
    await run(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', key]);

    const { endpoint } = (await json<{ status: { endpoint: string } }>('get gatewayapi gateway')).status;
    for (let member = 0; member < MEMBERS; member++) {
      const password = (await tender(`members add user${member}`)).stdout.trim().split(' ').at(-1);
      const signedIn = await post(endpoint, '/auth/password', { handle: handleOf(member), password });
      const [cookie = ''] = signedIn.headers.getSetCookie()[0]?.split(';') ?? [];
      await post(endpoint, '/console/v1/keys', { key: readFileSync(`${key}.pub`, 'utf8') }, cookie);
    }

    const { port } = (await json<{ status: { port: number } }>('get sshserver gateway')).status;
    const options = [
      'IdentitiesOnly=yes',
      'StrictHostKeyChecking=accept-new',
      `UserKnownHostsFile=${home}/known`,
    ];
    const ssh = ['-F', 'none', '-i', key, '-p', `${port}`, ...options.flatMap((each) => ['-o', each])];
    const to = (user: string) => [...ssh, `${user}@127.0.0.1`];

    const { pid } = await json<{ pid: number }>('status');
    const before = await settledMib(pid);
    const clients: ChildProcess[] = [];
    let after: number;
    try {
      while (clients.length < CONNECTIONS) {
        const args = [...to(`${handleOf(clients.length % MEMBERS)}+dev+1s`), 'echo; exec cat'];
        const client = spawn('ssh', args, { env: ENV, stdio: ['pipe', 'pipe', 'ignore'] });
        clients.push(client);
        await once(client.stdout, 'readable');
        if (client.stdout.read() === null) throw new Error(`ssh number ${clients.length} did not get in`);
      }
      after = await settledMib(pid);
      if (clients.some(({ exitCode }) => exitCode !== null)) throw new Error('an idle connection was lost');
    } finally {
      for (const client of clients) client.kill();
    }

    // `ssh` returns before its machine is released, which would otherwise be timed as part of the next measure.
    const untilReleased = async () => {
      type Contracts = { items: { status: { finishedAt?: string } }[] };
      while ((await json<Contracts>('get contracts -A')).items.some(({ status }) => !status.finishedAt));
    };
    await untilReleased();
    const ms = await medians(ROUNDS, {
      login: async () => (await run(['ssh', ...to(handleOf(0)), 'true']).finally(untilReleased)).ms,
      run: async () => (await tender('run -- true')).ms,
    });

    console.log(
      `The ${CONNECTIONS} connections hold ${MEMBERS} members' machines between them. Each has a command running in one.`,
    );
    return [
      {
        what: `more memory, for ${CONNECTIONS} idle ssh`,
        value: after - before,
        unit: 'MiB',
        floor: { value: before, of: 'the gateway before' },
        target: 100,
      },
      {
        what: 'ssh HANDLE@gateway true',
        value: ms.login,
        unit: 'ms',
        floor: { value: ms.run, of: 'tender run -- true' },
      },
    ];
  });
}

async function post(origin: string, path: string, body: object, cookie = ''): Promise<Response> {
  const headers = { origin, cookie, 'content-type': 'application/json' };
  const reply = await fetch(origin + path, { method: 'POST', headers, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error(`${path}: ${await reply.text()}`);
  return reply;
}

async function settledMib(pid: number): Promise<number> {
  await pause(SETTLE_SECONDS * 1000);
  return residentMiB(pid);
}
