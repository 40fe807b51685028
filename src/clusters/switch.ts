import type { Duplex } from 'node:stream';
import { slotOf } from '../kinds/node-network.ts';
import { destinationOf, readPackets, sourceOf } from '../machines/packets.ts';

/** Beyond this, packets for a node are dropped, as a router drops them. Waiting would let one slow node stall the rest. */
const MOST_QUEUED = 4 * 1024 * 1024;

/** Passes packets between the nodes of one cluster, and to nowhere else. */
export class Switch {
  readonly #ports = new Map<number | undefined, Duplex>();

  /** The slot comes from the node's claim, so no node can send or receive as another. A newer stream replaces an older. */
  plug(slot: number, stream: Duplex): void {
    this.#ports.get(slot)?.destroy();
    this.#ports.set(slot, stream);
    stream.once('end', () => stream.destroy());
    stream.once('close', () => this.#ports.get(slot) === stream && this.#ports.delete(slot));
    readPackets(stream, (packet) => {
      const port = slotOf(sourceOf(packet)) === slot && this.#ports.get(slotOf(destinationOf(packet)));
      // A copy, so that a small packet which waits does not keep a whole buffer alive.
      if (port && port.writableLength < MOST_QUEUED) port.write(Buffer.from(packet));
    });
  }
}
