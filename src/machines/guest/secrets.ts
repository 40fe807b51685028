import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { backoff, delay, SECOND, systemClock } from '../../host/clock.ts';
import { codeOf } from '../../host/errors.ts';
import { parseBundle, type SecretFile } from '../../kinds/secret-bundle.ts';
import { CONTROL_SOCKET, SECRETS_RELAY } from '../plan.ts';

const ATTEMPT_TIMEOUT = 30 * SECOND;

/** `tender-guest secrets URL AUDIENCE` writes the files that the requester keeps for this guest. */
export async function installSecrets([url, audience]: string[]): Promise<void> {
  if (!url || !audience) throw new Error('give the URL and the audience');
  const path = `${SECRETS_RELAY}?${new URLSearchParams({ url, audience })}`;
  for (const file of parseBundle(await persist(path))) {
    try {
      write(file);
    } catch (error) {
      const problem = `cannot write ${file.path.slice(0, 200)}: ${codeOf(error) ?? 'unknown error'}`;
      await persist(path, JSON.stringify({ problem }));
      throw new Error(problem, { cause: error });
    }
  }
}

/** By a rename, so that the owner and mode of a file that was there before never apply to the secret. */
function write({ path, value, encoding, mode = '0600' }: SecretFile): void {
  const draft = `${dirname(path)}/.secret-${process.pid}`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(draft, Buffer.from(value, encoding), { flag: 'wx', mode: parseInt(mode, 8) });
  try {
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Tries for as long as either side is away. The requester ends a guest that takes too long to get ready. */
async function persist(path: string, body?: string): Promise<string> {
  for (let attempt = 0; ; attempt++) {
    const reply = await call(path, body).catch(() => undefined);
    if (reply?.status === 200) return reply.body;
    if (reply && reply.status < 500) throw new Error(`refused with ${reply.status}: ${reply.body}`);
    await delay(systemClock, backoff(attempt, 50, SECOND));
  }
}

async function call(path: string, body?: string): Promise<{ status: number; body: string }> {
  const method = body === undefined ? 'GET' : 'POST';
  const signal = AbortSignal.timeout(ATTEMPT_TIMEOUT);
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    // An import would be loaded at every guest's start.
    process
      .getBuiltinModule('node:http')
      .request({ socketPath: CONTROL_SOCKET, agent: false, method, path, signal }, resolve)
      .on('error', reject)
      .end(body);
  });
  return { status: reply.statusCode ?? 0, body: await text(reply) };
}
