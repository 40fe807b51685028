import { DEFAULT_WORKSPACE } from '../kinds/names.ts';

/** A command to suggest. Without its workspace it could reach another object of the same name. */
export function commandIn(workspace: string, words: string): string {
  return `tender${workspace === DEFAULT_WORKSPACE ? '' : ` -n ${workspace}`} ${words}`;
}

/** For advice from the daemon or the library, which do not know how the workspace was picked. */
export function adviceIn(workspace = DEFAULT_WORKSPACE, advice: string): string {
  return advice.replace(
    /\btender (?=(?:ssh|release|why|get|delete|secret|cluster) )/g,
    commandIn(workspace, ''),
  );
}
