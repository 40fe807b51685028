import { closeSync, openSync, readdirSync, readFileSync, readSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { codeOf, TenderError } from './errors.ts';

// The versions of a home's files, read without SQLite, which writes beside a database even to read it.

const DATABASES = { 'store.db': 2, 'secrets.db': 1, 'plc.db': 1, 'pds.db': 2, 'relay.db': 1 } as const;
const JSON_FORMAT = 1;
const KEY_FORMAT = 1;

/** A database has as many migrations as its version above says. */
export type Migrations<Name extends keyof typeof DATABASES> = string[] & {
  0: string;
  length: (typeof DATABASES)[Name];
};

/** Where versioned files lie. Each step is a name, or a pattern for names. */
const ANY = /./;
const PLACES: (string | RegExp)[][] = [
  [/^store\.db$|\.json$/],
  ['vault', /^(secrets\.db|key)$/],
  ['components', /\.(port|json)$/],
  ['components', ANY, ANY, /\.(db|json)$/],
  [/^(machines|qemu|firecracker|sandboxes)$/, ANY, 'process.json'],
  ['clusters', ANY, /\.process$|^ports\.json$/],
];

/** The first file below `dir` that a newer Tender wrote, if any. A damaged file is left for its owner to report. */
export function newerFileIn(dir: string): { file: string; format: number } | undefined {
  for (const file of PLACES.flatMap((steps) => pathsAt(dir, steps))) {
    const [format, known] = orElse(() => formatOf(file), [0, 0]);
    if (format > known) return { file, format };
  }
  return undefined;
}

/** Call it before anything is written, and before this process opens a database there: a close drops SQLite's locks. */
export function refuseNewerHome(dir: string): void {
  const newer = newerFileIn(dir);
  if (!newer) return;
  throw new TenderError(
    'NewerFormat',
    `${newer.file} was written by a newer Tender (format ${newer.format})`,
    {
      next: 'Nothing was changed. Upgrade Tender, or point TENDER_HOME at another folder.',
    },
  );
}

function pathsAt(path: string, [step, ...rest]: (string | RegExp)[]): string[] {
  if (!step) return [path];
  const names =
    typeof step === 'string' ? [step] : orElse(() => readdirSync(path), []).filter((name) => step.test(name));
  return names.flatMap((name) => pathsAt(join(path, name), rest));
}

function formatOf(file: string): [found: number, known: number] {
  const name = basename(file);
  if (!statSync(file).isFile()) return [0, 0];
  if (name in DATABASES) return [userVersionOf(file), DATABASES[name as keyof typeof DATABASES]];
  if (name.endsWith('.db')) return [0, 0];
  const text = readFileSync(file, 'utf8');
  if (name === 'key') return [Number(/^tender-vault-key-(\d+):/.exec(text)?.[1]), KEY_FORMAT];
  const { version } = Object(JSON.parse(text)) as { version?: unknown };
  return [typeof version === 'number' ? version : 0, JSON_FORMAT];
}

const USER_VERSION_AT = 60;
const WAL_HEADER = 32;
const FRAME_HEADER = 24;

/** After a crash, a migration may be in the write-ahead log alone, as a later copy of the first page. */
function userVersionOf(file: string): number {
  const stored = reading(file, (read) => {
    const header = read(0, 100);
    return header?.toString('latin1', 0, 15) === 'SQLite format 3' ? header.readUInt32BE(USER_VERSION_AT) : 0;
  });
  const logged = () =>
    reading(`${file}-wal`, (read) => {
      const header = read(0, WAL_HEADER);
      let version = 0;
      if (!header) return version;
      for (let at = WAL_HEADER; ; at += FRAME_HEADER + header.readUInt32BE(8)) {
        const frame = read(at, FRAME_HEADER + 100);
        // Frames with another salt are left over from before the log last began again.
        if (!frame?.subarray(8, 16).equals(header.subarray(16, 24))) return version;
        if (frame.readUInt32BE(0) === 1) version = frame.readUInt32BE(FRAME_HEADER + USER_VERSION_AT);
      }
    });
  return Math.max(stored, orElse(logged, 0));
}

function reading<T>(file: string, use: (read: (at: number, length: number) => Buffer | undefined) => T): T {
  const descriptor = openSync(file, 'r');
  try {
    return use((at, length) => {
      const bytes = Buffer.alloc(length);
      return readSync(descriptor, bytes, 0, length, at) === length ? bytes : undefined;
    });
  } finally {
    closeSync(descriptor);
  }
}

function orElse<T>(read: () => T, otherwise: NoInfer<T>): T {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) || error instanceof SyntaxError) return otherwise;
    throw error;
  }
}
