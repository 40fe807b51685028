import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Api } from '../../client/api.ts';
import { daemonStatus } from '../../client/daemon.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import { findProgram } from '../../host/programs.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import type { Finding } from '../../machines/driver.ts';
import { action, command } from '../command.ts';
import { FAILED } from '../failure.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';

export const doctor = command('doctor', 'Check what this host can do, and which limits it enforces', {
  'Check it': 'tender doctor',
  'Install the packages and programs that are missing': 'sudo tender doctor --fix',
})
  .option('--fix', 'install what clusters need, and missing system packages where we have the right to')
  .addOption(formatOption())
  .action(action(examine));

async function examine(api: Api, { fix, output }: { fix?: boolean; output?: Format }) {
  let findings = await findAll(api);
  if (fix && install(findings.flatMap(({ packages = [] }) => packages))) findings = await findAll(api);
  findings = [...findings, ...(await checkPrograms(fix))];
  const ok = findings.every(({ status }) => status !== 'failed');
  if (output) await printData({ ok, items: findings }, output);
  else
    print(
      ...columns(
        findings.flatMap(({ status, name, detail, fix: cure }) => [
          [status, name, detail],
          ...(cure ? [['', '', cure]] : []),
        ]),
      ),
    );
  return ok ? 0 : FAILED;
}

async function findAll(api: Api): Promise<Finding[]> {
  const { checkHost } = await import('../../machines/namespace/check.ts');
  return [...(await checkHost()), checkGit(), ...(await checkDaemon(api))];
}

function checkGit(): Finding {
  if (findProgram('git')) return { name: 'git', status: 'ok', detail: 'installed' };
  const fix = 'On Debian and Ubuntu: sudo apt-get install git';
  return {
    name: 'git',
    status: 'partial',
    detail: 'without it, "tender run --copy" does not work',
    fix,
    packages: ['git'],
  };
}

async function checkPrograms(fix = false): Promise<Finding[]> {
  if (process.platform !== 'linux') return [];
  const { ensureProgram, locateProgram, PROGRAMS } = await import('../../host/install/ensure.ts');
  const findings: Finding[] = [];
  const missing: string[] = [];
  for (const name of PROGRAMS) {
    try {
      // After one failed install the rest would most likely fail alike, each as slowly.
      const installs = fix && findings.every(({ status }) => status === 'ok');
      const path = installs ? await ensureProgram(name, { onProgress: note }) : locateProgram(name);
      if (path) findings.push({ name, status: 'ok', detail: path });
      else missing.push(name);
    } catch (error) {
      findings.push(failure(name, error));
    }
  }
  if (missing.length === 0) return findings;
  const detail = `installed when a cluster first needs them: ${missing.join(', ')}`;
  return [
    ...findings,
    { name: 'programs', status: 'ok', detail, fix: 'To install them now: tender doctor --fix' },
  ];
}

function failure(name: string, error: unknown): Finding {
  const fix = error instanceof TenderError ? error.next : undefined;
  return { name, status: 'failed', detail: messageOf(error), fix };
}

async function checkDaemon(api: Api): Promise<Finding[]> {
  try {
    if (existsSync(api.home.dir)) api.home.prepare();
    // Starting the daemon is the one true test of a home that has been used.
    if (existsSync(api.home.path('store.db'))) await api.json(`${LOCAL_API}/status`);
    const daemon = await daemonStatus(api);
    const detail = daemon ? `running (pid ${daemon.pid})` : 'not started yet; the first rental starts it';
    const down = (daemon?.components ?? []).filter(({ status }) => !status.ready);
    return [
      { name: 'daemon', status: 'ok', detail },
      ...down.map(({ kind, metadata, status: { phase, message = phase, next } }): Finding => {
        const status = phase === 'Failed' ? 'failed' : 'partial';
        return { name: `${kind.toLowerCase()}/${metadata.name}`, status, detail: message, fix: next };
      }),
    ];
  } catch (error) {
    return [failure('daemon', error)];
  }
}

/** Whether anything was installed. */
function install(packages: string[]): boolean {
  if (packages.length === 0) return false;
  const apt = findProgram('apt-get');
  if (!apt || process.getuid?.() !== 0) {
    note(
      apt
        ? `Installing needs root. Run: sudo apt-get install ${packages.join(' ')}`
        : `Install these with your package manager: ${packages.join(' ')}`,
    );
    return false;
  }
  const run = (...args: string[]) => spawnSync(apt, args, { stdio: ['ignore', 2, 2] }).status === 0;
  return run('update') && run('install', '-y', '--no-install-recommends', ...packages);
}
