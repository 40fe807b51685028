import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { PROGRAMS, settingOf } from '../../src/host/install/catalog.ts';
import { packageFile } from '../../src/host/package.ts';
import { variableOf } from '../../src/kinds/config-file.ts';
import { settings } from '../../src/kinds/settings.ts';
import { schemaEntries } from './schemas.ts';
import { type Entry, entry } from './snapshot.ts';

/** The keys of `config.yaml`, and the `TENDER_*` variables. */
export function settingEntries(): Entry[] {
  const variables = [
    ...Object.keys(settings.shape).map(variableOf),
    ...PROGRAMS.map(settingOf),
    ...readByName(),
  ];
  return [
    ...schemaEntries('config', z.toJSONSchema(settings, { io: 'input' })),
    ...variables.map((name) => entry(`variable ${name}`)),
  ];
}

/** Those that no table has, since the source takes each from `process.env` where it needs it. */
function readByName(): string[] {
  const source = packageFile('src');
  return readdirSync(source, { recursive: true, encoding: 'utf8' })
    .filter((path) => /(?<!\.test)\.ts$/.test(path))
    .flatMap((path) => readFileSync(join(source, path), 'utf8').split('\n'))
    .filter((line) => line.includes('process.env'))
    .flatMap((line) => line.match(/\bTENDER_[A-Z_]+/g) ?? []);
}
