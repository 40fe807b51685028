import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Api } from '../../client/api.ts';
import { readClocks } from '../../client/clocks.ts';
import { type DaemonStatus, daemonStatus } from '../../client/daemon.ts';
import { hasReason, messageOf, TenderError } from '../../host/errors.ts';
import { findProgram } from '../../host/programs.ts';
import { describeSkew, type Reading, TO_SET_CLOCK } from '../../kinds/clocks.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import type { Whoami } from '../../kinds/login.ts';
import { MACHINE_BACKENDS } from '../../kinds/names.ts';
import type { Bidder } from '../../kinds/parties.ts';
import { describeVault } from '../../kinds/vault-choice.ts';
import type { Driver, Finding } from '../../machines/driver.ts';
import { action, command } from '../command.ts';
import { FAILED } from '../failure.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import { ensureInstalled } from '../programs.ts';
import { during } from '../progress.ts';

export const doctor = command('doctor', 'Check which backends this host can run, and with which limits', {
  'Check it': 'tender doctor',
  'Install the packages and programs that are missing': 'sudo tender doctor --fix',
})
  .option('--fix', 'install Deno, what clusters need, and missing system packages where we have the right to')
  .addOption(formatOption())
  .action(action(examine));

type Open = (options: { dir: string }) => Driver;

/** Strongest first. One that runs only sandboxes is not enough. */
const BACKENDS: { name: string; runs: 'machines' | 'sandboxes'; load(): Promise<Open> }[] = [
  {
    name: 'firecracker',
    runs: 'machines',
    load: async () => (await import('../../machines/firecracker/driver.ts')).firecrackerDriver,
  },
  {
    name: 'qemu',
    runs: 'machines',
    load: async () => (await import('../../machines/qemu/driver.ts')).qemuDriver,
  },
  {
    name: 'namespace',
    runs: 'machines',
    load: async () => (await import('../../machines/namespace/driver.ts')).namespaceDriver,
  },
  {
    name: 'deno',
    runs: 'sandboxes',
    load: async () => (await import('../../machines/deno/driver.ts')).denoDriver,
  },
];

type Item = Finding & { backend?: string };

const works = (findings: Finding[]) => findings.every(({ status }) => status !== 'failed');

async function examine(api: Api, { fix, output }: { fix?: boolean; output?: Format }) {
  const ofDeno = fix ? await installDeno() : [];
  let found = await findAll(api);
  if (fix && (await install([...new Set(found.flatMap(({ packages = [] }) => packages))])))
    found = await findAll(api);
  const market = await during('checking the daemon and its market', () => checkMarket(api));
  const items: Item[] = [...found, ...market.findings, ...ofDeno, ...(await checkPrograms(fix))];
  const of = (name?: string) => items.filter(({ backend }) => backend === name);
  const backends = BACKENDS.map(({ name, runs }) => ({ name, runs, ok: works(of(name)) }));
  const forMachines = backends.filter(({ runs }) => runs === 'machines');
  const onSale = forMachines.filter(({ name }) => market.backends?.includes(name) ?? true);
  const runsMachines = market.onlyRents || onSale.some(({ ok }) => ok);
  const ok = runsMachines && works(of());
  if (output) await printData({ ok, items, backends }, output);
  else {
    const widths: number[] = [];
    columns(rowsOf(items), widths);
    for (const backend of backends) {
      const heading = `Backend ${backend.name}: ${backend.ok ? 'can' : 'cannot'} run ${backend.runs}`;
      print(heading, ...columns(rowsOf(of(backend.name)), widths), '');
    }
    print('This host and home:', ...columns(rowsOf(of()), widths));
    if (!runsMachines && onSale.length < forMachines.length) {
      note(
        `tender: machines are set to use ${onSale.map(({ name }) => name).join(' or ')}, which cannot run on this host`,
        '  Mend that, or choose another: with "tender up --backend", and in TENDER_BACKEND or config.yaml if it is set there.',
      );
    } else if (!runsMachines)
      note('tender: no backend can run machines on this host. Mending any one of them is enough.');
  }
  return ok ? 0 : FAILED;
}

function rowsOf(findings: Finding[]): string[][] {
  return findings.flatMap(({ status, name, detail, fix }) => [
    [`  ${status}`, name, detail],
    ...(fix ? [['', '', fix]] : []),
  ]);
}

async function findAll(api: Api): Promise<Item[]> {
  const checks = BACKENDS.map(async ({ name: backend, load }) => {
    const findings = await load()
      .then((open) => open({ dir: api.home.path('machines') }).check())
      .catch((error: unknown) => [failure('check', error)]);
    return findings.map((finding) => ({ ...finding, backend }));
  });
  return [...(await during('checking the backends', () => Promise.all(checks))).flat(), checkGit()];
}

/** Says only what went wrong, since the backend's own check then shows where Deno is. */
async function installDeno(): Promise<Item[]> {
  if (process.platform !== 'linux') return [];
  try {
    await ensureInstalled('deno');
    return [];
  } catch (error) {
    return hasReason(error, 'BadSetting') ? [] : [{ ...failure('install', error), backend: 'deno' }];
  }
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
  const { locateProgram, PROGRAMS } = await import('../../host/install/ensure.ts');
  const findings: Finding[] = [];
  const missing: string[] = [];
  for (const name of PROGRAMS.filter((program) => program !== 'deno')) {
    try {
      // After one failed install the rest would most likely fail alike, each as slowly.
      const installs = fix && findings.every(({ status }) => status === 'ok');
      const path = installs ? await ensureInstalled(name) : locateProgram(name);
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

/** `backends` are those that machines are made with, or will be once the daemon starts. Undefined means any. */
async function checkMarket(
  api: Api,
): Promise<{ findings: Finding[]; backends?: string[]; onlyRents?: boolean }> {
  try {
    if (existsSync(api.home.dir)) api.home.prepare();
    // Starting the daemon is the one true test of a home that has been used.
    if (api.home.hasStore) await api.json(`${LOCAL_API}/status`);
    const daemon = await daemonStatus(api);
    const detail = daemon ? `running (pid ${daemon.pid})` : 'not started yet; the first rental starts it';
    const down = (daemon?.components ?? []).filter(({ status }) => !status.ready || status.message);
    const findings: Finding[] = [
      { name: 'daemon', status: 'ok', detail },
      ...(daemon?.vault ? [checkVault(daemon.vault)] : []),
      ...(daemon?.market && !daemon.vault?.outage ? [await checkSignIn(api)] : []),
      ...down.map(({ kind, metadata, status: { phase, message = phase, next } }): Finding => {
        const status = phase === 'Failed' ? 'failed' : 'partial';
        return { name: `${kind.toLowerCase()}/${metadata.name}`, status, detail: message, fix: next };
      }),
      ...(daemon ? await readClocks(api) : []).flatMap(findingOf),
    ];
    const onlyRents = daemon?.profiles?.every((profile) => profile !== 'local' && profile !== 'bidder');
    return { findings, onlyRents, backends: daemon ? backendsOf(daemon) : await configuredBackends(api) };
  } catch (error) {
    return { findings: [failure('daemon', error)] };
  }
}

function checkVault({ server, outage }: NonNullable<DaemonStatus['vault']>): Finding {
  if (outage) return { name: 'vault', status: 'failed', detail: outage.message, fix: outage.next };
  return { name: 'vault', status: 'ok', detail: `${describeVault(server)} answers` };
}

/** It asks the PDS, since a home that has been idle has not found out yet. */
async function checkSignIn(api: Api): Promise<Finding> {
  const {
    did,
    reason,
    message = `${did} is signed in`,
    next,
  } = await api.json<Whoami>(`${LOCAL_API}/account`);
  const status = !reason ? 'ok' : reason === 'RateLimited' ? 'partial' : 'failed';
  return { name: 'account', status, detail: message, fix: next };
}

/** A peer that is away is no fault of this home's, and the market is of some use without a relay. */
function findingOf({ role, name, skewMs, error }: Reading): Finding[] {
  const skew = describeSkew(skewMs);
  if (skew)
    return [{ name: role, status: 'partial', detail: `the clock of ${name} is ${skew}`, fix: TO_SET_CLOCK }];
  if (role === 'peer') return [];
  if (!error) return [{ name: role, status: 'ok', detail: `${name} answers` }];
  const fix = "Check this host's network, and ask the server's operator whether it is up.";
  return [
    {
      name: role,
      status: role === 'relay' || role === 'stream' ? 'partial' : 'failed',
      detail: `${name}: ${error}`,
      fix,
    },
  ];
}

function backendsOf({ components }: DaemonStatus): string[] | undefined {
  const bidders = components.filter(({ kind }) => kind === 'Bidder') as Bidder[];
  return bidders.length > 0 ? bidders.flatMap(({ spec }) => spec.backends ?? MACHINE_BACKENDS) : undefined;
}

async function configuredBackends({ home }: Api): Promise<string[] | undefined> {
  const { backend = 'auto' } = (await import('../../kinds/config-file.ts')).readSettings(home);
  return backend === 'auto' ? undefined : [backend];
}

/** Whether anything was installed. */
async function install(packages: string[]): Promise<boolean> {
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
  return during('installing system packages', async ({ step }) => {
    step(`installing ${packages.join(' ')} with apt-get`);
    return run('update') && run('install', '-y', '--no-install-recommends', ...packages);
  });
}
