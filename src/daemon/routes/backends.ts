import { EventEmitter, on } from 'node:events';
import { Hono } from 'hono';
import { readBody } from '../../apiserver/body.ts';
import { linesResponse } from '../../apiserver/lines.ts';
import { TenderError } from '../../host/errors.ts';
import { profilesMeant } from '../../kinds/names.ts';
import { type MarketSettings, upRequest } from '../../kinds/settings.ts';
import type { Backend } from '../../machines/backend.ts';
import type { Markets } from '../markets.ts';
import { backendsFor } from '../sale-spec.ts';

/** What `tender up` does before it changes anything: sees that the settings can work, and builds what they need. */
export function backendRoutes(backends: Backend[], market: Markets): Hono {
  async function neededFor(settings: MarketSettings): Promise<Backend | undefined> {
    const { bidders, backend, warm } = settings;
    const { profiles } = market.current();
    const profile = profilesMeant(settings.profile ?? settings.configured?.profile ?? profiles, profiles);
    if (!profile.includes('local') && !profile.includes('bidder')) return undefined;
    const names = backend ? backendsFor(backend) : await market.backends(profile);
    const listed = names.flatMap((name) => backends.filter((each) => each.name === name));
    if (warm) {
      const vms = listed.filter(({ driver }) => !driver.sharesKernel);
      if (vms.length > 0) return firstThatWorks(vms);
      throw new TenderError(
        'Invalid',
        `only VMs are kept warm, and ${profile.includes('local') ? 'the local market' : 'this home'} sells none`,
        {
          next: 'Add --backend qemu, or --backend auto.',
        },
      );
    }
    // With several to choose from, each is prepared when a request needs it.
    if (names.length > 1 || (bidders === 0 && !backend)) return undefined;
    return firstThatWorks(listed, names[0]);
  }

  return new Hono().post('/prepare', async (c) => {
    const settings = await readBody(c, upRequest);
    // Whatever has been mended since is on offer again at once.
    await Promise.all(
      backends
        .filter(({ fault, network }) => fault ?? (network && network.status !== 'ok'))
        .map((backend) => backend.check({ afresh: true })),
    );
    const backend = await neededFor(settings);
    return linesResponse((gone) => preparing(backend, gone));
  });
}

async function firstThatWorks(backends: Backend[], wanted?: string): Promise<Backend> {
  for (const backend of backends) if (!(await backend.check())) return backend;
  const { name = wanted, fault } = backends.at(-1) ?? {};
  throw new TenderError(
    'HostUnfit',
    `the ${name} backend cannot work here: ${fault?.detail ?? 'there is none'}`,
    {
      next: fault?.fix ?? 'See: tender doctor',
    },
  );
}

async function* preparing(backend: Backend | undefined, signal: AbortSignal) {
  const news = new EventEmitter();
  const messages = on(news, 'progress', { close: ['done'] });
  const onProgress = (message: string) => news.emit('progress', message);
  const work = Promise.resolve(backend?.preparations.complete(undefined, { onProgress, signal }));
  void work.catch(() => {}).then(() => news.emit('done'));
  for await (const [message] of messages) yield { type: 'PROGRESS', message };
  await work;
}
