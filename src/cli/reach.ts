import type { Api } from '../client/api.ts';
import type { Machine } from '../client/machine.ts';
import { machineNamed } from '../client/rent.ts';
import { during } from './progress.ts';

/** The machine of that name. If it is still being rented, shows what that waits for. */
export function reach(api: Api, name: string): Promise<Machine> {
  return during(`waiting for ${name}`, (progress) => machineNamed(api, name, progress.object));
}
