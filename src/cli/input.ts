import { closeSync, openSync, readSync } from 'node:fs';
import { codeOf } from '../host/errors.ts';
import { formatSize } from '../kinds/quantity.ts';
import { badInput } from './failure.ts';

/** `-` is stdin. Errors speak of the file as `called`. */
export function readBytes(path: string, maxBytes: number, called = path === '-' ? 'stdin' : path): Buffer {
  let bytes: Buffer;
  try {
    bytes = readUpTo(path, maxBytes + 1);
  } catch (error) {
    const problem = {
      ENOENT: 'there is no such file',
      EISDIR: 'it is a folder',
      EACCES: 'permission denied',
    }[codeOf(error) ?? ''];
    throw problem ? badInput(`cannot read ${called}: ${problem}`, 'Check the path.') : error;
  }
  if (bytes.length > maxBytes)
    throw badInput(`${called} is over the limit of ${formatSize(maxBytes)}`, 'Give a smaller file.');
  return bytes;
}

/** A text file as editors save them: UTF-8, or UTF-16 with its mark. `-` is stdin. */
export function readText(path: string, maxBytes: number): string {
  const bytes = readBytes(path, maxBytes);
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw badInput(`${path} is not text in UTF-8`, 'Save it as UTF-8.');
  }
}

/** A pipe or a device has no size to ask for, and may have no end. */
function readUpTo(path: string, limit: number): Buffer {
  const file = path === '-' ? 0 : openSync(path, 'r');
  const buffer = Buffer.allocUnsafe(limit);
  let length = 0;
  try {
    for (let read = -1; read !== 0 && length < limit; length += read)
      read = readSome(file, buffer.subarray(length));
    return buffer.subarray(0, length);
  } finally {
    if (path !== '-') closeSync(file);
  }
}

function readSome(file: number, into: Buffer): number {
  for (;;) {
    try {
      return readSync(file, into);
    } catch (error) {
      // Whoever shares stdin with us may have made it non-blocking.
      if (codeOf(error) !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
  }
}
