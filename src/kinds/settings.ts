import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import * as z from 'zod';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { MAX_LOCAL_BIDDERS, MAX_WARM } from './local-api.ts';
import { allow } from './machine.ts';
import { MACHINE_BACKENDS } from './names.ts';

const count = (max: number) => z.int('expected a whole number').min(0).max(max);

export const marketSettings = z.strictObject({
  bidders: count(MAX_LOCAL_BIDDERS).optional(),
  maxGuests: count(100_000).optional(),
  backend: z.enum(['auto', ...MACHINE_BACKENDS]).optional(),
  warm: count(MAX_WARM).optional(),
  allow: allow.optional(),
});

const settings = marketSettings.extend({
  idleSeconds: count(10 ** 8)
    .min(1)
    .default(600),
});
export type Settings = z.output<typeof settings>;

const NAMES = Object.keys(settings.shape);

/** A `TENDER_*` variable wins over the config file, and that over the default. */
export function readSettings(home: Home, env = process.env): Settings {
  const file = home.path('config.yaml');
  const variableOf = (name: string) => `TENDER_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
  const fromEnv = NAMES.filter((name) => env[variableOf(name)]?.trim());
  const result = settings.safeParse({
    ...readConfig(file),
    ...Object.fromEntries(fromEnv.map((name) => [name, valueOf(name, env[variableOf(name)]?.trim() ?? '')])),
  });
  if (result.success) return result.data;

  const [issue] = result.error.issues as [z.core.$ZodIssue];
  if (issue.code === 'unrecognized_keys') {
    throw badSetting(
      `${file} has an unknown setting, "${issue.keys[0]}"`,
      `The settings are: ${NAMES.join(', ')}.`,
    );
  }
  const name = String(issue.path[0]);
  const where = fromEnv.includes(name) ? variableOf(name) : `${name} in ${file}`;
  throw badSetting(`${where} is wrong: ${issue.message}`, 'Mend it or remove it.');
}

function valueOf(name: string, text: string): unknown {
  if (name === 'allow') return text === 'none' ? [] : text.split(/[\s,]+/);
  return name === 'backend' ? text : Number(text);
}

function readConfig(file: string): object {
  let config: unknown;
  try {
    config = parse(readFileSync(file, 'utf8'), { logLevel: 'error' }) ?? {};
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return {};
    throw badSetting(
      `${file} cannot be read: ${messageOf(error).split('\n')[0]?.replace(/:$/, '')}`,
      'Mend it or remove it.',
    );
  }
  if (typeof config === 'object' && config && !Array.isArray(config)) return config;
  throw badSetting(`${file} does not hold settings`, 'Write one "name: value" on each line.');
}

function badSetting(message: string, next: string): TenderError {
  return new TenderError('Invalid', message, { next });
}
