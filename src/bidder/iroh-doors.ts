import type { Duplex } from 'node:stream';
import { messageOf, Outage } from '../host/errors.ts';
import { splice } from '../host/streams.ts';
import type { ComputeVM } from '../kinds/compute-vm.ts';
import type { SecretRef } from '../kinds/fields.ts';
import type { IrohSettings } from '../kinds/iroh.ts';
import type { IrohIdentity, IrohListener } from '../net/iroh/listener.ts';
import { type Site, siteServer } from '../net/listen.ts';
import { backendOfKind, type BidderOptions } from './context.ts';

const SSH_PORT = 22;

/**
 * A bidder's iroh endpoints: one for its calls, and one in front of each guest's port 22, since dumbpipe has no way to
 * say which guest is meant. Without `spec.iroh` there are none, and nothing is loaded.
 */
export class IrohDoors {
  readonly #options: BidderOptions;
  /** By the name of the ComputeVM. */
  readonly #guests = new Map<string, Promise<IrohListener | undefined>>();
  #front: IrohListener | undefined;
  #takeCall = (pipe: Duplex): void => void pipe.destroy();

  constructor(options: BidderOptions) {
    this.#options = options;
  }

  /** The ticket for the offering, once `open` has resolved. */
  get ticket(): string | undefined {
    return this.#front?.ticket;
  }

  /** Calls are turned away until `serve`. Throws `IrohMissing`. */
  async open(): Promise<void> {
    const { metadata, spec } = this.#options.object;
    const ref = { path: spec.accountRef.path, key: `iroh-${metadata.name}` };
    if (spec.iroh) this.#front = await this.#listen(spec.iroh, ref, (pipe) => this.#takeCall(pipe));
  }

  serve(site: Site): void {
    if (this.#front) this.#takeCall = siteServer(site).accept;
  }

  /** Opens the guest's door unless it is open. A failure other than an outage is only logged, since the tunnel does without. */
  async ticketOf({ metadata, spec }: ComputeVM): Promise<string | undefined> {
    const { object, runtime } = this.#options;
    const machines = backendOfKind(this.#options, spec.backendRef.kind)?.machines;
    if (!object.spec.iroh || !machines) return undefined;
    const key = { namespace: metadata.namespace, name: spec.backendRef.name };
    const take = (pipe: Duplex) =>
      void machines.dial(key, SSH_PORT).then(
        (port) => (pipe.destroyed ? port.destroy() : splice(pipe, port)),
        () => pipe.destroy(),
      );
    // Beside the user data, so that it is removed with that.
    const ref = { path: spec.userData.vault.path, key: 'iroh' };
    const door =
      this.#guests.get(metadata.name) ??
      this.#listen(object.spec.iroh, ref, take).catch((error: unknown) => {
        if (error instanceof Outage) {
          this.#guests.delete(metadata.name);
          throw error;
        }
        runtime.log.warn({ vm: metadata.name, error: messageOf(error) }, 'guest has no iroh endpoint');
        return undefined;
      });
    this.#guests.set(metadata.name, door);
    return (await door)?.ticket;
  }

  async closeGuest(name: string): Promise<void> {
    const door = this.#guests.get(name);
    this.#guests.delete(name);
    await (await door?.catch(() => undefined))?.close();
  }

  async close(): Promise<void> {
    await Promise.all([
      this.#front?.close(),
      ...[...this.#guests.keys()].map((name) => this.closeGuest(name)),
    ]);
  }

  async #listen(settings: IrohSettings, ref: SecretRef, take: (pipe: Duplex) => void): Promise<IrohListener> {
    const { secrets, runtime } = this.#options;
    const [{ listenIroh }, stored] = await Promise.all([import('../net/iroh/listener.ts'), secrets.get(ref)]);
    const known = stored ? (JSON.parse(stored) as IrohIdentity) : undefined;
    const listener = await listenIroh(settings, known, take);
    try {
      if (!known) await secrets.put(ref, JSON.stringify(listener.identity));
      else if (known.port !== listener.identity.port)
        runtime.log.warn({ port: known.port }, 'the UDP port in an iroh ticket is taken');
      return listener;
    } catch (error) {
      await listener.close();
      throw error;
    }
  }
}
