import { DEFAULT_WORKSPACE } from '../kinds/names.ts';

/** A command to suggest. Without its workspace it could reach another object of the same name. */
export function commandIn(workspace: string, words: string): string {
  return `tender${workspace === DEFAULT_WORKSPACE ? '' : ` -n ${workspace}`} ${words}`;
}
