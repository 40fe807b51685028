import type { Api } from '../client/api.ts';
import { prepareFor } from '../client/daemon.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import { during } from './progress.ts';

/** Has the daemon build and install what the settings need, and shows how far it is. */
export function prepare(api: Api, settings: MarketSettings): Promise<void> {
  return during('preparing this host', ({ step }) => prepareFor(api, settings, step));
}
