import { eachAtOnce } from '../host/each.ts';
import { TenderError } from '../host/errors.ts';
import type { Vault } from './vault.ts';

const AT_ONCE = 8;

/**
 * Copies every secret, and says how many there are. It overwrites nothing: if `to` has another value at any of
 * their places, it throws `Conflict` before it writes. A copy that was cut short can be repeated.
 */
export async function copySecrets(from: Vault, to: Vault): Promise<number> {
  const places = [];
  for (const workspace of await from.workspaces())
    for (const ref of await from.workspace(workspace).list()) places.push({ workspace, ref });

  for (const writes of [false, true]) {
    await eachAtOnce(places, AT_ONCE, async ({ workspace, ref }) => {
      const value = await from.workspace(workspace).get(ref);
      if (value === undefined) return;
      const target = to.workspace(workspace);
      const there = await (writes ? target.ensure(ref, () => value) : target.get(ref));
      if (there !== undefined && there !== value)
        throw new TenderError('Conflict', `another secret is already at ${workspace}/${ref.path}`);
    });
  }
  return places.length;
}
