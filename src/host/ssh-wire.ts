// The binary encoding that ssh keys and sftp packets share (RFC 4251, section 5).

export function uint32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value >>> 0);
  return bytes;
}

export function uint64(value: number): Buffer {
  return Buffer.concat([uint32(value / 2 ** 32), uint32(value)]);
}

/** The parts, joined, after their total length. */
export function sized(...parts: (string | Buffer)[]): Buffer {
  const buffers = parts.map((part) => (typeof part === 'string' ? Buffer.from(part) : part));
  return Buffer.concat([uint32(buffers.reduce((sum, { length }) => sum + length, 0)), ...buffers]);
}

/** Each method throws a RangeError when the bytes run out. */
export class Reader {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  byte(): number {
    return this.#take(1).readUInt8();
  }

  uint32(): number {
    return this.#take(4).readUInt32BE();
  }

  uint64(): number {
    return this.uint32() * 2 ** 32 + this.uint32();
  }

  sized(): Buffer {
    return this.#take(this.uint32());
  }

  #take(length: number): Buffer {
    if (length > this.#rest.length) throw new RangeError('the packet is too short');
    const taken = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return taken;
  }
}
