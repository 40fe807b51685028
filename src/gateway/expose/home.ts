import { TenderError } from '../../host/errors.ts';
import { GatewayAPI } from '../../kinds/gateway.ts';
import type { Store } from '../../store/store.ts';
import { baseOf, noDomain } from './names.ts';

/** The base of the home's addresses, or why it has none. With `url`, only that of the gateway there. */
export async function baseIn(store: Store, url?: string): Promise<URL | TenderError> {
  const { items } = await store.list(GatewayAPI);
  const wanted = items.filter(({ spec, status }) => (url ? status.endpoint === url : !spec.suspend));
  const bases = wanted.flatMap((object) => {
    const { endpoint } = object.status;
    return endpoint ? [baseOf({ url: endpoint, object })] : [];
  });
  if (bases.length > 0) return bases.find((base) => base !== undefined) ?? noDomain();
  if (wanted.length > 0)
    return new TenderError('NoGateway', 'the gateway is not running', {
      next: 'See why with: tender status',
    });
  return new TenderError('NoGateway', 'this home has no gateway to serve addresses', {
    next: 'Start one with: tender up --profile gateway',
  });
}
