import { delay, MINUTE } from '../../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../../host/errors.ts';
import { refuseUpgrade, type Site } from '../listen.ts';
import type { TunnelIdentity } from '../tunnel/identity.ts';
import type { Link } from '../tunnel/link.ts';
import { Links } from '../tunnel/links.ts';
import { Line } from './line.ts';
import { Registry, type RegistryOptions } from './registry.ts';
import { challengeFor, INGRESS_PATH, SLOT_PATTERN } from './wire.ts';

/** How often a connected party's admission is checked again. */
export const REVIEW_INTERVAL = MINUTE;

export interface IngressOptions extends RegistryOptions {
  /** The origin that parties dial. A proof made for any other is refused. */
  url: string;
  verify: TunnelIdentity['verify'];
  /** Whether the operator lets `did` register. Throws if it cannot tell. */
  admits(did: string): Promise<boolean>;
}

export interface Ingress extends Required<Site> {
  close(): Promise<void>;
}

/** Takes registrations, and serves those whose address is a name. The others have listeners of their own. */
export async function startIngress(options: IngressOptions): Promise<Ingress> {
  const { url, clock, log, verify, admits } = options;
  const registry = new Registry(options);
  await registry.open();
  const links = new Links('client', clock);

  async function serve(link: Link): Promise<void> {
    const inTime = link.limitHandshake();
    const line = await Line.open(link, clock);
    try {
      const { did, slot } = await identify(line);
      await registry.register(did, slot, line);
      links.trust(link);
      inTime();
      log.info({ did, slot }, 'party registered');
      void review(did, link);
    } catch (error) {
      if (error instanceof TenderError) return line.refuse(error);
      log.warn({ error: messageOf(error) }, 'registration failed');
      line.refuse(new TenderError('Unavailable', 'the ingress could not make the registration'));
    }
  }

  /** A connection can outlast a membership. One that cannot be checked stays. */
  async function review(did: string, { ended }: Link): Promise<void> {
    do {
      await delay(clock, REVIEW_INTERVAL, ended);
      if (ended.aborted) return;
    } while (await admits(did).catch(() => true));
    log.info({ did }, 'party no longer admitted');
    registry.expel(did, notAdmitted(did));
  }

  async function identify(line: Line): Promise<{ did: string; slot: string }> {
    const { did, slot, dialled, proof } = await line.who();
    if (typeof did !== 'string' || typeof slot !== 'string' || !SLOT_PATTERN.test(slot))
      throw new TenderError('InvalidRequest', 'a registration needs a DID and a slot');
    if (dialled !== url) {
      throw new TenderError('WrongAddress', `the ingress there is known as ${url}`, {
        next: 'If that is the one you mean, put that URL in spec.ingressRef.',
      });
    }
    // First, so that a stranger cannot make us look anything up.
    if (!(await admits(did))) throw notAdmitted(did);
    await verify(did, challengeFor(url, line.binding), proof).catch((error: unknown) => {
      if (hasReason(error, 'Unauthenticated')) throw error;
      throw new TenderError(
        'Unavailable',
        `the ingress cannot look up the account's keys: ${messageOf(error)}`,
        {
          next: hasReason(error, 'Blocked')
            ? "Ask its operator to add that host to the IngressProxy's spec.allowedHosts."
            : undefined,
        },
      );
    });
    return { did, slot };
  }

  const nobody = { error: 'NotFound', message: 'this is an ingress, and no party has this address' };
  return {
    fetch: (request, env) =>
      registry.siteAt(new URL(request.url).host)?.fetch(request, env) ??
      Response.json(nobody, { status: 404 }),
    upgrade(request, socket, head) {
      const party = registry.siteAt(request.headers.host ?? '');
      if (party) return party.upgrade(request, socket, head);
      if (request.url !== INGRESS_PATH) return refuseUpgrade(socket, 404, nobody);
      links.accept(request, socket, head, (link) => {
        serve(link).catch(() => link.cut('the handshake failed'));
      });
    },
    close() {
      links.close('the ingress is stopping');
      return registry.close();
    },
  };
}

function notAdmitted(did: string): TenderError {
  return new TenderError('NotAdmitted', `the ingress does not admit ${did}`, {
    next: "If you were removed from its market, ask for a new invitation. Otherwise ask its operator to add that DID to the IngressProxy's spec.admit.dids.",
  });
}
