import { codeOf, messageOf, outlasting, TenderError } from '../host/errors.ts';
import type { Log } from '../host/log.ts';
import type { ComponentSpec } from '../kinds/component.ts';
import { bareHost } from '../net/guard.ts';
import { listen, type Listener } from '../net/listen.ts';
import { readCredential } from '../vault/certificates.ts';
import type { Secrets } from '../vault/vault.ts';

/** Where a component listens, as its `spec.serve` says. */
export interface Front {
  listener: Listener;
  /** The origin at which peers reach the listener. */
  url: string;
  /** Another listener like it, which the caller closes. */
  listen(port: number): Promise<Listener>;
  close(): Promise<void>;
}

/** A certificate that is replaced in the vault is served from then on, and no connection is cut for it. */
export async function openFront(
  serve: ComponentSpec['serve'],
  keptPort: number | undefined,
  secrets: Secrets,
  log: Log,
  scheme?: string,
): Promise<Front> {
  const { host, tlsRef, publicUrl } = serve;
  const publicHost = serve.publicHost ?? (publicUrl && bareHost(new URL(publicUrl)));
  let tls = tlsRef && (await readCredential(secrets, tlsRef.path));
  const listeners = new Set<Listener>();

  async function another(port: number): Promise<Listener> {
    const listener = await listen({ host, port, publicHost, tls, scheme });
    listeners.add(listener);
    const close = listener.close.bind(listener);
    listener.close = () => {
      listeners.delete(listener);
      return close();
    };
    return listener;
  }

  async function renew(path: string): Promise<void> {
    const next = await outlasting(() => readCredential(secrets, path));
    for (const listener of listeners) listener.renew(next);
    tls = next;
  }

  const port = serve.port || (keptPort ?? 0);
  const listener = await another(port).catch((error: unknown) => {
    if (codeOf(error) === 'EADDRNOTAVAIL') {
      throw new TenderError(
        'AddressGone',
        `this host does not have the address ${host}, where peers look for it`,
        {
          next: 'Give it that address again, as by starting its VPN or reserving it in DHCP. Or name another: tender up --address HOST',
        },
      );
    }
    if (codeOf(error) !== 'EADDRINUSE') throw error;
    const stake = scheme ? '' : ', which signed records name';
    throw new TenderError('PortInUse', `another program has taken port ${port}${stake}`, {
      next: `Stop that program. To find it: ss -ltnp 'sport = :${port}'`,
    });
  });
  const unwatch =
    tlsRef &&
    secrets.watch((path) => {
      if (path !== tlsRef.path) return;
      renew(path).catch((error: unknown) => log.warn({ error: messageOf(error) }, 'certificate not renewed'));
    });
  return {
    listener,
    url: publicUrl ? new URL(publicUrl).origin : listener.url,
    listen: another,
    close() {
      unwatch?.();
      return listener.close();
    },
  };
}
