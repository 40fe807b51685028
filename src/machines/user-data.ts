import { posix } from 'node:path';
import { isPair, isScalar, visit } from 'yaml';
import { shellWords } from '../host/shell.ts';
import { readYaml } from '../host/yaml.ts';
import * as z from '../host/zod.ts';
import { GUEST_FILES, UNLESS_TENDER } from '../market/workload-identity.ts';
import { GUEST_NETWORK } from './fence/rules.ts';
import { AUTHORIZED_KEYS, type Plan, type RunStep, type Step, type WriteStep } from './plan.ts';
import { REFERENCE_FILES, REFERENCE_RESOLVER, START_REFERENCE_UNITS } from './reference-guest.ts';
import { GUEST_FOLDER } from './vm-protocol.ts';

export interface GuestSetup {
  /** Used unless the user data names another. */
  hostname: string;
  userData: string;
  /** Written before anything of the user data, whose `write_files` cannot replace them. */
  files?: { path: string; content: string; mode: number }[];
  /** Whether the guest has cloud-init, which then gets the user data as it is. */
  cloudInit?: boolean;
}

type Warn = (warning: string) => void;

const UNSUPPORTED = 'this key is not supported';

/** The other formats of user data that cloud-init reads. */
const CLOUD_INIT_FORMATS =
  /^\s*(#include|#cloud-boothook|#cloud-config-archive|## *template:|Content-Type:)/i;

const MAX_LENGTH = 1024 * 1024;
const MAX_EXPANDED_LENGTH = 8 * MAX_LENGTH;
const MAX_WARNINGS = 20;

const KEYS = ['bootcmd', 'write_files', 'hostname', 'ssh_authorized_keys', 'runcmd'];
const NOT_TEXT: unknown[] = ['permissions', 'append', 'defer'];

const mapping = z.record(z.string(), z.unknown());
const hostname = z.string().regex(/^[a-z0-9][a-z0-9.-]{0,62}$/i);
const commands = z.array(z.union([z.string(), z.array(z.string()), z.null()]));
const octal = z
  .string()
  .regex(/^(0o)?[0-7]+$/)
  .transform((digits) => parseInt(digits.replace('o', ''), 8));
const file = z.object({
  path: z.string().min(1),
  content: z.union([z.string(), z.instanceof(Uint8Array)]).nullish(),
  encoding: z
    .string()
    .toLowerCase()
    .regex(/^(text\/plain|b64|base64|(gz|gzip)(\+(b64|base64))?)$/)
    .default('text/plain'),
  permissions: z.union([z.int(), octal]).pipe(z.int().min(0).max(0o7777)).default(0o644),
  append: z.boolean().default(false),
  defer: z.boolean().default(false),
});

/** Never throws: whatever cannot be used becomes a warning, which quotes nothing but the names of keys. */
export function planSetup(setup: GuestSetup): Plan {
  const warnings: string[] = [];
  const warn: Warn = (warning) => void warnings.push(warning);
  const given = (setup.files ?? []).map(({ path, content, mode }, index) =>
    write(`files[${index}]`, path, content, mode),
  );
  if (setup.cloudInit) return { hostname: setup.hostname, steps: [...given, ...handOver(setup)], warnings };
  const { hostname = setup.hostname, steps } = readUserData(setup.userData, warn);
  const taken = new Set(given.map((step) => step.path));
  const kept = steps.filter((step) => {
    const clashes = step.kind === 'write' && step.name.startsWith('write_files') && taken.has(step.path);
    if (clashes) warn(`ignored ${step.name}: the rental itself provides that file`);
    return !clashes;
  });
  const unlisted = warnings.splice(MAX_WARNINGS).length;
  if (unlisted > 0) warn(`and ${unlisted} more like these`);
  return { hostname, steps: [...given, ...kept], warnings };
}

/** Whether the user data asks for what only a guest with cloud-init and systemd can do. */
export function needsCloudInit(userData: string): boolean {
  if (CLOUD_INIT_FORMATS.test(userData) || /\bsystemctl\b/.test(userData)) return true;
  const warnings: string[] = [];
  readUserData(userData, (warning) => void warnings.push(warning));
  return warnings.some((warning) => warning.endsWith(UNSUPPORTED));
}

/** Whether it is another implementation's, whose requester cannot name a flavor and has no use for a lesser guest. */
export function isOfReference(userData: string): boolean {
  return (
    userData.includes(GUEST_FILES.address) && !userData.includes(UNLESS_TENDER) && needsCloudInit(userData)
  );
}

/** Seeds cloud-init's NoCloud source, and runs it. */
function handOver({ hostname, userData }: GuestSetup): Step[] {
  const seed = '/var/lib/cloud/seed/nocloud';
  const metaData = JSON.stringify({ 'instance-id': hostname, 'local-hostname': hostname });
  const resolver = { address: REFERENCE_RESOLVER, upstream: GUEST_NETWORK.dns };
  return [
    ...REFERENCE_FILES.map(({ path, content, mode }) => write(posix.basename(path), path, content, mode)),
    // Only where it is named, since it takes an address and port 53 from the guest.
    ...(userData.includes(resolver.address)
      ? [{ kind: 'resolver', name: 'resolver', ...resolver } as const]
      : []),
    write('meta-data', `${seed}/meta-data`, metaData, 0o600),
    write('user-data', `${seed}/user-data`, userData, 0o600),
    {
      kind: 'run',
      name: 'cloud-init',
      script: `#!/bin/sh\n${START_REFERENCE_UNITS}\nexec ${GUEST_FOLDER}/cloud-init\n`,
    },
  ];
}

function readUserData(userData: string, warn: Warn): { hostname?: string; steps: Step[] } {
  const text = userData.trimStart().replaceAll('\r\n', '\n');
  if (text.length > MAX_LENGTH) warn('ignored the user data: it is over 1 MiB');
  else if (text.startsWith('#!')) return { steps: [{ kind: 'run', name: 'script', script: text }] };
  else if (/^#cloud-config(\s|$)/.test(text)) return readCloudConfig(parseYaml(text, warn), warn);
  else if (text) warn('ignored the user data: it starts with neither #! nor #cloud-config');
  return { steps: [] };
}

function parseYaml(text: string, warn: Warn): Record<string, unknown> {
  let problem = 'its aliases are broken or expand too far';
  try {
    const { document, fault } = readYaml(text, { version: '1.1', uniqueKeys: false });
    if (fault) problem = `it is not valid YAML (line ${fault.line})`;
    else {
      // In `[chmod, 0755, y]`, people mean the words that they wrote, not 493 and true.
      visit(document, {
        Scalar(position, node, parents) {
          const parent = parents.at(-1);
          const key = position === 'value' && isPair(parent) && isScalar(parent.key) && parent.key.value;
          const retyped = /^(number|boolean)$/.test(typeof node.value) || node.value instanceof Date;
          if (retyped && !NOT_TEXT.includes(key)) node.value = node.source;
        },
      });
      const maxAliasCount = Math.min(1000, Math.floor(MAX_EXPANDED_LENGTH / text.length));
      const config = mapping.safeParse(document.toJS({ maxAliasCount }) ?? {});
      if (config.success) return config.data;
      problem = 'it is not a mapping';
    }
  } catch {}
  warn(`ignored the cloud-config: ${problem}`);
  return {};
}

function readCloudConfig(config: Record<string, unknown>, warn: Warn) {
  function read<T>(key: string, schema: z.ZodType<T>): T | undefined {
    const result = schema.nullish().safeParse(config[key]);
    if (!result.success) warn(`ignored ${key}: its value is not valid`);
    return result.data ?? undefined;
  }

  for (const key of Object.keys(config)) {
    if (!KEYS.includes(key)) warn(`ignored ${nameOfKey(key)}: ${UNSUPPORTED}`);
  }
  const files = (read('write_files', z.array(z.unknown())) ?? []).flatMap((entry, index) =>
    readFileEntry(`write_files[${index}]`, entry, warn),
  );
  const steps = [
    ...run('bootcmd', read('bootcmd', commands)),
    ...files.filter(({ defer }) => !defer).map(({ step }) => step),
    ...authorize(read('ssh_authorized_keys', z.array(z.string()))),
    ...files.filter(({ defer }) => defer).map(({ step }) => step),
    ...run('runcmd', read('runcmd', commands)),
  ];
  return { hostname: read('hostname', hostname), steps };
}

function readFileEntry(name: string, entry: unknown, warn: Warn): { step: WriteStep; defer: boolean }[] {
  const { data, error } = file.safeParse(entry);
  if (error) {
    warn(`ignored ${name}: its ${String(error.issues[0]?.path[0] ?? 'value')} is not valid`);
    return [];
  }
  for (const [key, value] of Object.entries(entry as object)) {
    const holdsAnyway = key === 'owner' && (value === 'root' || value === 'root:root');
    if (Object.hasOwn(file.shape, key) || holdsAnyway) continue;
    warn(`ignored ${name}.${nameOfKey(key)}: ${UNSUPPORTED}`);
  }
  const { path, content, encoding, permissions, append, defer } = data;
  const bytes = Buffer.from(content ?? '');
  const decoded = encoding.endsWith('64') ? Buffer.from(bytes.toString(), 'base64') : bytes;
  const step = { ...write(name, path, decoded, permissions), gzip: encoding.startsWith('gz'), append };
  return [{ step, defer }];
}

/** As in cloud-init, the entries are the lines of one script: they share variables, and a failure does not stop it. */
function run(name: RunStep['name'], entries: z.infer<typeof commands> = []): RunStep[] {
  const lines = entries
    .map((entry) => (Array.isArray(entry) ? shellWords(...entry) : (entry ?? '')))
    .filter((line) => !isForOthers(line));
  return lines.length > 0 ? [{ kind: 'run', name, script: `#!/bin/sh\n${lines.join('\n')}\n` }] : [];
}

/** A whole command that is for other implementations' guests, which is not worth starting a shell for. */
function isForOthers(line: string): boolean {
  return line.startsWith(`${UNLESS_TENDER}'bash' '-c' `);
}

function authorize(keys: string[] = []): WriteStep[] {
  if (keys.length === 0) return [];
  return [
    { ...write('ssh_authorized_keys', AUTHORIZED_KEYS, `\n${keys.join('\n')}\n`, 0o600), append: true },
  ];
}

function write(name: string, path: string, content: string | Uint8Array, mode: number): WriteStep {
  const base64 = Buffer.from(content).toString('base64');
  return { kind: 'write', name, path: posix.resolve('/', path), base64, mode };
}

/** A slip in indentation can turn any text into a key. Only what looks like a name is repeated. */
function nameOfKey(key: string): string {
  return /^[\w.-]{1,40}$/.test(key) ? key : 'a key with an odd name';
}
