// `ws` masks frames a byte at a time unless it finds a module of this name, and that alone costs more than all the
// rest of a tunnel. The package of this name is native code, so the build puts this file in its place.

/** Writes `length` masked bytes of `source` to `output`, which may be the same buffer. */
export function mask(source: Buffer, key: Buffer, output: Buffer, offset: number, length: number): void {
  if (source !== output || offset > 0) source.copy(output, offset, 0, length);
  unmask(output.subarray(offset, offset + length), key);
}

const pattern = new Uint8Array(8);
const patternAsWord = new BigInt64Array(pattern.buffer);

/** In place, eight bytes at a time. */
export function unmask(bytes: Buffer, key: Buffer): void {
  const start = Math.min(-bytes.byteOffset & 7, bytes.length);
  const count = (bytes.length - start) >>> 3;
  for (let at = 0; at < 8; at++) pattern[at] = key[(start + at) & 3]!;
  if (count > 0) xor(new BigInt64Array(bytes.buffer, bytes.byteOffset + start, count));
  for (let at = 0; at < start; at++) bytes[at]! ^= key[at & 3]!;
  for (let at = start + 8 * count; at < bytes.length; at++) bytes[at]! ^= key[at & 3]!;
}

function xor(words: BigInt64Array): void {
  const word = patternAsWord[0]!;
  for (let at = 0; at < words.length; at++) words[at]! ^= word;
}
