// kubectl insists on protobuf in two places: it creates a namespace in it, and reads OpenAPI v2 in it.
// Both need only fields that hold text or a message.
import { TenderError } from '../host/errors.ts';

const MAGIC = 'k8s\0';
const [NUMBER, BYTES] = [0, 2];

/** The name, labels and annotations of an object in Kubernetes' envelope. */
export function decodeMetadata(body: Buffer) {
  if (body.toString('latin1', 0, MAGIC.length) !== MAGIC) throw malformed();
  const metadata = fieldAt(fieldAt(body.subarray(MAGIC.length), 2), 1);
  function mapAt(number: number): Record<string, string> | undefined {
    const pairs = fieldsAt(metadata, number).map((pair) => [1, 2].map((side) => String(fieldAt(pair, side))));
    return pairs.length > 0 ? (Object.fromEntries(pairs) as Record<string, string>) : undefined;
  }
  return { name: String(fieldAt(metadata, 1)), labels: mapAt(11), annotations: mapAt(12) };
}

/** One field, of under 128 bytes. */
export function encodeField(number: number, ...parts: (string | Buffer)[]): Buffer<ArrayBuffer> {
  const value = Buffer.concat(parts.map((part) => Buffer.from(part)));
  return Buffer.concat([Buffer.of(number * 8 + BYTES, value.length), value]);
}

function fieldAt(message: Buffer, number: number): Buffer {
  return fieldsAt(message, number).at(-1) ?? Buffer.alloc(0);
}

function fieldsAt(message: Buffer, number: number): Buffer[] {
  const found: Buffer[] = [];
  let offset = 0;
  function varint(): number {
    for (let [value, weight] = [0, 1]; weight < 2 ** 70 && offset < message.length; weight *= 128) {
      const byte = message.readUInt8(offset++);
      value += (byte % 128) * weight;
      if (byte < 128) return value;
    }
    throw malformed();
  }
  while (offset < message.length) {
    const [tag, length] = [varint(), varint()];
    if (tag % 8 === NUMBER) continue;
    if (tag % 8 !== BYTES || offset + length > message.length) throw malformed();
    if (tag === number * 8 + BYTES) found.push(message.subarray(offset, offset + length));
    offset += length;
  }
  return found;
}

function malformed(): TenderError {
  return new TenderError('BadRequest', "the body is not in Kubernetes' protobuf");
}
