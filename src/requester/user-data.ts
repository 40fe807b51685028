import { type Document, isMap, isScalar, isSeq, type YAMLMap } from 'yaml';
import { TenderError } from '../host/errors.ts';
import { readYaml } from '../host/yaml.ts';

const HEADER = '#cloud-config\n';
const SCRIPT_PATH = '/var/lib/tender/user-data';

export interface Commands {
  /** Runs before any of the user's data. */
  boot?: string;
  /** These two go around the user's `runcmd`. */
  first?: string;
  last?: string;
}

/**
 * The user's own data with ssh keys and commands added, as a cloud-config, which is all that some bidders take.
 * Throws `InvalidUserData`, since a guest that could not read it would let nobody in.
 */
export function composeUserData(
  userData: string | undefined,
  sshKeys: string[],
  { boot, first, last }: Commands = {},
): string {
  const text = (userData ?? '').replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
  const keys = sshKeys.map((key) => key.trim());
  const runcmd = (...own: string[][]) => [first, ...own, last].filter(Boolean);
  const ours = {
    bootcmd: boot && [boot],
    ssh_authorized_keys: keys,
    runcmd: first || last ? runcmd() : undefined,
  };
  if (text.trimStart().startsWith('#!')) {
    const script = {
      path: SCRIPT_PATH,
      permissions: '0700',
      encoding: 'b64',
      content: Buffer.from(text.trimStart()).toString('base64'),
    };
    return HEADER + JSON.stringify({ ...ours, write_files: [script], runcmd: runcmd([SCRIPT_PATH]) });
  }
  if (text.split('\n').every((line) => /^\s*(#|$)/.test(line))) return HEADER + JSON.stringify(ours);

  // Every scalar stays the text that it was, for the guest to interpret.
  const { document, fault } = readYaml(text, { schema: 'failsafe', uniqueKeys: false });
  if (fault) throw invalid(`is not valid YAML: ${fault.message}`, 'Mend that line.');
  if (!isMap(document.contents)) {
    throw invalid(
      'is neither a cloud-config nor a script',
      'Begin a script with "#!/bin/sh", or a cloud-config with "#cloud-config".',
    );
  }
  try {
    extend(document, document.contents, 'ssh_authorized_keys', keys, 'push');
    if (boot) extend(document, document.contents, 'bootcmd', [boot], 'unshift');
    if (first) extend(document, document.contents, 'runcmd', [first], 'unshift');
    if (last) extend(document, document.contents, 'runcmd', [last], 'push');
    const composed = document.toString({ lineWidth: 0 });
    return composed.startsWith(HEADER) ? composed : HEADER + composed;
  } catch {
    throw invalid('has aliases that are broken or expand too far', 'Write the values out.');
  }
}

function extend(
  document: Document,
  config: YAMLMap,
  name: string,
  items: string[],
  end: 'push' | 'unshift',
): void {
  const own = [(document.toJS() as Record<string, unknown>)[name] || []].flat();
  // Of a key that is given twice, the guest reads the last.
  const pair = config.items.findLast(({ key }) => isScalar(key) && key.value === name);
  // A list is added to in place, since aliases may point into it.
  const list = isSeq(pair?.value) ? pair.value : document.createNode(own);
  (list.items as unknown[])[end](...items.map((item) => document.createNode(item)));
  if (pair) pair.value = list;
  else config.set(name, list);
}

function invalid(problem: string, next: string): TenderError {
  return new TenderError('InvalidUserData', `the user data ${problem}`, { next });
}
