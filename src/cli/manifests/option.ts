import { type Command, Option } from 'commander';
import type { Api } from '../../client/api.ts';
import type { Manifest } from '../../manifests/read.ts';
import { repeated } from '../parse.ts';

export const filenameOption = () =>
  new Option(
    '-f, --filename <path>',
    'a YAML or JSON file, a folder of them, or "-" for stdin; repeatable',
  ).argParser(repeated(String));

/** The objects that a command's `-f` names. Reading them takes YAML and zod, which are loaded only now. */
export async function manifestsOf(
  api: Api,
  command: Command,
  { namesOnly = false } = {},
): Promise<Manifest[]> {
  const { filename, namespace } = command.optsWithGlobals<{ filename: string[]; namespace?: string }>();
  const { readManifests } = await import('./read.ts');
  return readManifests(filename, { workspace: api.workspace, pinned: namespace !== undefined, namesOnly });
}
