import { appendFileSync, closeSync, fchmodSync, mkdirSync, openSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { codeOf } from '../../host/errors.ts';
import type { Plan, ResolverStep, RunStep, Step, WriteStep } from '../plan.ts';
import { type Exit, exitOf, launch } from './processes.ts';

const SCRIPTS = '/var/lib/tender';
const LOG = '/var/log/user-data.log';
const MAX_WARNINGS = 50;
const MAX_UNZIPPED_BYTES = 64 * 1024 * 1024;

/** Carries out every step, whatever became of those before it, and resolves to the warnings. */
export async function provision(plan: Plan): Promise<string[]> {
  const warnings = [...plan.warnings];

  async function attempt(name: string, action: () => Promise<Exit | void>): Promise<void> {
    try {
      const exit = await action();
      const ended = typeof exit === 'string' ? `was killed by ${exit}` : `exited with code ${exit}`;
      if (exit) warnings.push(`${name} ${ended}; its output is in ${LOG}`);
    } catch (error) {
      warnings.push(`${name} failed: ${codeOf(error) ?? 'unknown error'}`);
    }
  }

  await attempt('hostname', () => setHostname(plan.hostname));
  for (const step of plan.steps) {
    await attempt(step.name, () => take(step));
  }
  return warnings.slice(0, MAX_WARNINGS);
}

function take(step: Step): Promise<Exit | void> {
  if (step.kind === 'resolver') return addResolver(step);
  return step.kind === 'write' ? write(step) : run(step);
}

async function addResolver({ address, upstream }: ResolverStep): Promise<Exit | void> {
  const exit = await runLogged('ip', ['address', 'add', `${address}/32`, 'dev', 'lo']);
  return exit || (await import('./resolver.ts')).forwardDns(address, upstream);
}

async function setHostname(name: string): Promise<Exit> {
  writeFileSync('/etc/hostname', `${name}\n`);
  appendFileSync('/etc/hosts', `127.0.1.1 ${name}\n`);
  if (hostname() === name) return 0;
  try {
    writeFileSync('/proc/sys/kernel/hostname', name);
    return 0;
  } catch {
    // In a user namespace only the system call works.
    return runLogged('hostname', [name]);
  }
}

async function write({ path, base64, mode, gzip, append }: WriteStep): Promise<void> {
  let content = Buffer.from(base64, 'base64');
  if (gzip) content = gunzipSync(content, { maxOutputLength: MAX_UNZIPPED_BYTES });
  mkdirSync(dirname(path), { recursive: true });
  const file = openSync(path, append ? 'a' : 'w', mode);
  try {
    writeFileSync(file, content);
    fchmodSync(file, mode);
  } finally {
    closeSync(file);
  }
}

function run({ name, script }: RunStep): Promise<Exit> {
  mkdirSync(SCRIPTS, { recursive: true });
  writeFileSync(`${SCRIPTS}/${name}`, script, { mode: 0o700 });
  return runLogged(`${SCRIPTS}/${name}`, []);
}

function runLogged(program: string, args: string[]): Promise<Exit> {
  const log = openSync(LOG, 'a', 0o600);
  try {
    return exitOf(launch(program, args, { cwd: '/', stdio: ['ignore', log, log] }));
  } finally {
    closeSync(log);
  }
}
