import { readFileSync } from 'node:fs';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { yamlValue } from '../host/yaml.ts';
import type * as z from '../host/zod.ts';
import type { Profile } from './names.ts';
import { type MarketSettings, marketSettings, notes, type Settings, settings } from './settings.ts';

const NAMES = Object.keys(settings.shape);
const IDLE_SECONDS = 600;
const WIDTH = 98;

export const variableOf = (name: string) => `TENDER_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;

/** A `TENDER_*` variable wins over the config file, and that over the default. */
export function readSettings(home: Home, env = process.env): Settings & { idleSeconds: number } {
  const file = home.path('config.yaml');
  const textOf = (name: string) => env[variableOf(name)]?.trim() ?? '';
  const fromEnv = NAMES.filter(textOf);
  const given = [
    // A name with nothing after it is as good as left out, and a number may be in quotes.
    ...Object.entries(readConfig(file))
      .filter(([, value]) => value !== null)
      .map(([name, value]) => [name, typeof value === 'string' ? valueOf(value) : value] as const),
    ...fromEnv.map((name) => [name, valueOf(textOf(name))] as const),
  ];
  const result = settings.safeParse(
    Object.fromEntries(given.map(([name, value]) => [name, listed(name, value)])),
  );
  if (result.success) return { idleSeconds: IDLE_SECONDS, ...result.data };

  const [issue] = result.error.issues as [z.core.$ZodIssue];
  if (issue.code === 'unrecognized_keys' && issue.path.length === 0) {
    throw badSetting(
      `${file} has an unknown setting, "${issue.keys[0]}"`,
      `The settings are: ${NAMES.join(', ')}.`,
    );
  }
  const name = String(issue.path[0]);
  const where = fromEnv.includes(name) ? variableOf(name) : `${name} in ${file}`;
  throw badSetting(`${where} is wrong: ${issue.message}`, 'Mend it or remove it.');
}

/** The settings that `tender up` applies to a running daemon. The others are read when one starts. */
export function readConfigured(home: Home): MarketSettings {
  const given = Object.entries(readSettings(home));
  return Object.fromEntries(given.filter(([name]) => name in marketSettings.shape));
}

/** A config file with each setting explained and commented out. Given profiles, it names them and keeps to what they read. */
export function configTemplate(profiles?: Profile[]): string {
  const sections = Object.entries(settings.shape).flatMap(([name, schema]) => {
    const note = notes.get(schema);
    if (!note || (profiles && note.profiles?.every((each) => !profiles.includes(each)))) return [];
    const line =
      name === 'profile' && profiles ? `profile: [${profiles.join(', ')}]` : `#${name}: ${note.example}`;
    return `${comment(`${note.text} (${variableOf(name)})`)}\n${line}\n`;
  });
  const heading =
    'Settings of Tender. Remove the "#" before a name to use it, then run "tender up". A flag wins over a variable, and that over this file. A value that has been applied lasts until another replaces it.';
  return [`${comment(heading)}\n`, ...sections].join('\n');
}

function comment(text: string): string {
  const lines = text.match(new RegExp(`\\S.{0,${WIDTH - 1}}(?=\\s|$)`, 'g')) ?? [];
  return lines.map((line) => `# ${line}`).join('\n');
}

/** A variable holds a number, a word, or a mapping as in the file. */
function valueOf(text: string): unknown {
  if (/^\d+$/.test(text)) return Number(text);
  try {
    return text.startsWith('{') ? yamlValue(text) : text;
  } catch {
    return text;
  }
}

/** A list may be written with commas, as on the command line. */
function listed(name: string, value: unknown): unknown {
  if (typeof value !== 'string' || !['allow', 'allowHost', 'profile', 'roles'].includes(name)) return value;
  return name !== 'profile' && value === 'none' ? [] : value.split(/[\s,]+/);
}

function readConfig(file: string): object {
  let config: unknown;
  try {
    config = yamlValue(readFileSync(file, 'utf8')) ?? {};
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return {};
    throw badSetting(`${file} cannot be read: ${messageOf(error)}`, 'Mend it or remove it.');
  }
  if (typeof config === 'object' && config && !Array.isArray(config)) return config;
  throw badSetting(`${file} does not hold settings`, 'Write one "name: value" on each line.');
}

function badSetting(message: string, next: string): TenderError {
  return new TenderError('Invalid', message, { next });
}
