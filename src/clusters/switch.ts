import type { Duplex } from 'node:stream';
import { slotOf } from '../kinds/node-network.ts';
import { destinationOf, readPackets, sourceOf } from '../machines/packets.ts';

/** Beyond this, packets for a node are dropped, as a router drops them. Waiting would let one slow node stall the rest. */
const MOST_QUEUED = 4 * 1024 * 1024;
/** Charged for each packet that waits, since a flood of tiny ones costs more memory than its bytes. */
const PACKET_COST = 512;

interface Port {
  stream: Duplex;
  queued: number;
}

/** Passes packets between the nodes of one cluster, and to nowhere else. */
export class Switch {
  readonly #ports = new Map<number | undefined, Port>();

  /** The slot comes from the node's claim, so no node can send or receive as another. A newer stream replaces an older. */
  plug(slot: number, stream: Duplex): void {
    const from = { stream, queued: 0 };
    this.#ports.get(slot)?.stream.destroy();
    this.#ports.set(slot, from);
    stream.once('end', () => stream.destroy());
    stream.once('close', () => this.#ports.get(slot) === from && this.#ports.delete(slot));
    readPackets(stream, (packet) => {
      const to = slotOf(sourceOf(packet)) === slot && this.#ports.get(slotOf(destinationOf(packet)));
      if (to && to !== from && to.queued < MOST_QUEUED) send(to, packet);
    });
  }
}

function send(port: Port, packet: Buffer): void {
  const cost = packet.length + PACKET_COST;
  port.queued += cost;
  // A copy outside Node's pool, so that a small packet which waits does not keep a whole buffer alive.
  port.stream.write(new Uint8Array(packet), () => (port.queued -= cost));
}
