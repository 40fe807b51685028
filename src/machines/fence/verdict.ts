// What becomes of an Ethernet frame from a guest. Only the plainest form of each packet passes, so that slirp, which
// reads it next, cannot take it to mean something else.
import { contains, parseAddress, parseRange, type Range } from './ranges.ts';
import { CLOSED, GUEST_NETWORK } from './rules.ts';

export interface Ranges {
  allow: Range[];
  deny: Range[];
}

/** `refuse`: a well-formed packet, whose sender is told. */
export type Verdict = 'pass' | 'refuse' | 'drop';

/** Where the IP header and its payload begin in a frame. */
export const IP = 14;
export const PAYLOAD = IP + 20;
export const PROTOCOL = { icmp: 1, tcp: 6, udp: 17 };
export const FLAG = { fin: 1, syn: 2, rst: 4, ack: 16 };

const LONGEST_FRAME = IP + 1500;
const IPV4 = 0x0800;
const ARP = 0x0806;
/** Ethernet, IPv4, and the lengths of their addresses. */
const ARP_FORMAT = Buffer.from([0, 1, 8, 0, 6, 4]);
const VERSION_4_WITHOUT_OPTIONS = 0x45;
const DONT_FRAGMENT = 0x4000;
const ECHO_REQUEST = 8;

const GUEST = parseAddress(GUEST_NETWORK.address);
const DNS = parseAddress(GUEST_NETWORK.dns);
const closed = CLOSED.map(parseRange);

/** `ranges` is told whether the frame opens a connection, which is when they must be up to date. */
export function judge(frame: Buffer, ranges: (opens: boolean) => Ranges): Verdict {
  if (frame.length < PAYLOAD + 8 || frame.length > LONGEST_FRAME) return 'drop';
  const type = frame.readUInt16BE(12);
  if (type === ARP) return isOwnArp(frame) ? 'pass' : 'drop';
  if (type !== IPV4 || !isPlainIp(frame)) return 'drop';

  const size = frame.readUInt16BE(IP + 2) - 20;
  const to = frame.readUInt32BE(IP + 16);
  const isDns = to === DNS && frame.readUInt16BE(PAYLOAD + 2) === 53;
  switch (frame[IP + 9]) {
    case PROTOCOL.tcp: {
      const header = size < 20 ? 0 : (frame.readUInt8(PAYLOAD + 12) >> 4) * 4;
      if (header < 20 || header > size) return 'drop';
      const flags = frame.readUInt8(PAYLOAD + 13);
      if (isDns || isOpen(to, ranges((flags & FLAG.syn) !== 0))) return 'pass';
      return flags & FLAG.rst ? 'drop' : 'refuse';
    }
    case PROTOCOL.udp:
      if (frame.readUInt16BE(PAYLOAD + 4) !== size) return 'drop';
      return isDns ? 'pass' : 'refuse';
    case PROTOCOL.icmp:
      return frame[PAYLOAD] === ECHO_REQUEST ? 'refuse' : 'drop';
    default:
      return 'drop';
  }
}

function isOpen(address: number, { allow, deny }: Ranges): boolean {
  return !contains(closed, address) && (contains(allow, address) || !contains(deny, address));
}

function isOwnArp(frame: Buffer): boolean {
  return ARP_FORMAT.equals(frame.subarray(IP, IP + 6)) && frame.readUInt32BE(IP + 14) === GUEST;
}

function isPlainIp(frame: Buffer): boolean {
  const length = frame.readUInt16BE(IP + 2);
  return (
    frame[IP] === VERSION_4_WITHOUT_OPTIONS &&
    length >= 28 &&
    length <= frame.length - IP &&
    (frame.readUInt16BE(IP + 6) & ~DONT_FRAGMENT) === 0 &&
    frame.readUInt32BE(IP + 12) === GUEST
  );
}
