import { FLAG, IP, PAYLOAD, PROTOCOL } from './verdict.ts';

const UNREACHABLE = 3;
const CODE = { port: 3, prohibited: 13 };

/** The answer to a frame whose verdict is `refuse`, as if from its destination. */
export function refusal(frame: Buffer): Buffer {
  const isTcp = frame[IP + 9] === PROTOCOL.tcp;
  const payload = isTcp ? reset(frame) : unreachable(frame);
  const reply = Buffer.concat([Buffer.alloc(PAYLOAD), payload]);
  frame.copy(reply, 0, 6, 12);
  frame.copy(reply, 6, 0, 6);
  frame.copy(reply, 12, 12, IP + 1);
  reply.writeUInt16BE(reply.length - IP, IP + 2);
  reply[IP + 8] = 64;
  reply[IP + 9] = isTcp ? PROTOCOL.tcp : PROTOCOL.icmp;
  frame.copy(reply, IP + 12, IP + 16, IP + 20);
  frame.copy(reply, IP + 16, IP + 12, IP + 16);
  reply.writeUInt16BE(checksum(reply.subarray(IP, PAYLOAD)), IP + 10);
  // TCP's sum also covers the two addresses, which come just before it, the protocol and the length.
  if (isTcp)
    reply.writeUInt16BE(checksum(reply.subarray(IP + 12), PROTOCOL.tcp + payload.length), PAYLOAD + 16);
  else reply.writeUInt16BE(checksum(payload), PAYLOAD + 2);
  return reply;
}

/** As in RFC 9293, 3.10.7.1. */
function reset(frame: Buffer): Buffer {
  const tcp = frame.subarray(PAYLOAD, IP + frame.readUInt16BE(IP + 2));
  const flags = tcp.readUInt8(13);
  const reply = Buffer.alloc(20);
  tcp.copy(reply, 0, 2, 4);
  tcp.copy(reply, 2, 0, 2);
  reply[12] = 5 << 4;
  if (flags & FLAG.ack) {
    tcp.copy(reply, 4, 8, 12);
    reply[13] = FLAG.rst;
  } else {
    const data = tcp.length - (tcp.readUInt8(12) >> 4) * 4;
    const length = data + (flags & FLAG.syn ? 1 : 0) + (flags & FLAG.fin ? 1 : 0);
    reply.writeUInt32BE((tcp.readUInt32BE(4) + length) >>> 0, 8);
    reply[13] = FLAG.rst | FLAG.ack;
  }
  return reply;
}

function unreachable(frame: Buffer): Buffer {
  const code = frame[IP + 9] === PROTOCOL.udp ? CODE.port : CODE.prohibited;
  return Buffer.concat([Buffer.from([UNREACHABLE, code, 0, 0, 0, 0, 0, 0]), frame.subarray(IP, PAYLOAD + 8)]);
}

function checksum(bytes: Buffer, start = 0): number {
  let sum = start;
  for (let at = 0; at < bytes.length; at += 2) sum += bytes.readUInt16BE(at);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >>> 16);
  return ~sum & 0xffff;
}
