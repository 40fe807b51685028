import { Directory } from '../../atproto/directory.ts';
import { askingDomain, askingPds, identify } from '../../atproto/identify.ts';
import { Did, Handle } from '../../atproto/syntax.ts';
import type { Api } from '../../client/api.ts';
import { daemonStatus } from '../../client/daemon.ts';
import { systemClock } from '../../host/clock.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import type { LoginOutlook } from '../../kinds/login.ts';
import { guardedHttp } from '../../net/http.ts';
import { arrange } from '../arrange.ts';
import { badInput } from '../failure.ts';
import { standingLines } from '../market-report.ts';
import { note, print } from '../output.ts';
import { during } from '../progress.ts';
import { warnOfPublicRepo } from '../public-repo.ts';
import { type LoginOptions, serversOf } from './options.ts';
import { signInByPassword } from './password.ts';

const LOGIN = `${LOCAL_API}/login`;

export async function logIn(api: Api, typed: string, options: LoginOptions): Promise<void> {
  const who = Did.safeParse(typed).data ?? Handle.safeParse(typed.replace(/^@/, '')).data;
  if (!who)
    throw badInput(
      `"${typed}" is neither a handle nor a DID`,
      'Give a handle such as alice.example.com, not an email address.',
    );
  const { membership: last } = await api.json<LoginOutlook>(LOGIN);
  const before = who === last?.did || who === last?.handle ? last : undefined;
  const servers = serversOf(options, before);
  const named = [servers.plcUrl, options.pds, before?.pdsUrl].flatMap((url) =>
    url ? new URL(url).host : [],
  );
  const allowed = [...servers.allowedHosts, ...named];
  const http = guardedHttp(allowed, { ca: servers.caBundle });
  try {
    const directory = new Directory({ http, clock: systemClock, plcUrl: servers.plcUrl });
    const asked = options.pds ?? before?.pdsUrl;
    const identity = await during(`looking up ${who}`, () =>
      identify(directory, asked ? askingPds(http, asked) : askingDomain(http), who),
    );
    const { did, handle, pdsUrl } = identity;
    const pds = new URL(pdsUrl);
    if (pds.protocol !== 'https:' && !allowed.includes(pds.host) && !allowed.includes(pds.hostname)) {
      const next = `If you trust the way there, add: --allow-host ${pds.host}`;
      throw new TenderError('Insecure', `the PDS of ${who}, ${pdsUrl}, does not use HTTPS`, { next });
    }

    const { isNew } = await api.json<{ isNew: boolean }>(`${LOGIN}/check`, { method: 'POST', body: { did } });
    if (isNew) warnOfPublicRepo();
    const credential = options.appPassword
      ? await signInByPassword(http, identity)
      : await (await import('./browser.ts')).signInByBrowser(http, identity, { open: options.browser });
    const body = {
      membership: { ...servers, ...identity },
      credential,
      settings: { address: options.address },
    };
    await during('moving to the market', () => api.json(LOGIN, { method: 'PUT', body }));
    print(`Signed in as ${handle ? `${handle} (${did})` : did}.`);
    if (!handle) note('Its handle could not be verified, so it goes by its DID.');
    if (servers.relayUrls.length === 0)
      note('With no --relay, only bidders that are named with --bidder are asked.');
  } catch (error) {
    if (!hasReason(error, 'Blocked') || !error.next) throw error;
    const next = 'If you trust it, name it with --pds or --allow-host.';
    throw new TenderError(error.reason, error.message, { next });
  } finally {
    http.close();
  }
  // As "tender up" does it, so that a bidder begins with the limits of the config file.
  if (options.profile) return print(...standingLines(await arrange(api, { profile: options.profile })));
  const daemon = await daemonStatus(api);
  if (daemon) print(...standingLines(daemon));
}
