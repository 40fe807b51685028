import { createWriteStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createInflateRaw } from 'node:zlib';
import { codeOf, TenderError } from '../errors.ts';

const END_OF_DIRECTORY = 'PK\x05\x06';
const STORED = 0;

/** Takes the named files out of a zip archive, since few hosts have unzip. Zip64 is not read. */
export async function unzip(file: string, names: readonly string[], folder: string): Promise<void> {
  const zip = await readFile(file);
  const end = zip.lastIndexOf(END_OF_DIRECTORY);
  if (end < 0) throw new TenderError('InstallFailed', 'the download is not a zip archive');
  try {
    await extract(zip, end, names, folder);
  } catch (cause) {
    if (!/^(Z_|ERR_OUT_OF_RANGE|ERR_BUFFER_OUT_OF_BOUNDS)/.test(codeOf(cause) ?? '')) throw cause;
    throw new TenderError('InstallFailed', 'the download is a damaged zip archive', { cause });
  }
}

async function extract(zip: Buffer, end: number, names: readonly string[], folder: string): Promise<void> {
  let entry = zip.readUInt32LE(end + 16);
  for (let left = zip.readUInt16LE(end + 10); left > 0; left--) {
    const nameEnd = entry + 46 + zip.readUInt16LE(entry + 28);
    const name = zip.toString('utf8', entry + 46, nameEnd);
    if (names.includes(name)) {
      const header = zip.readUInt32LE(entry + 42);
      const start = header + 30 + zip.readUInt16LE(header + 26) + zip.readUInt16LE(header + 28);
      await pipeline(
        [zip.subarray(start, start + zip.readUInt32LE(entry + 20))],
        zip.readUInt16LE(entry + 10) === STORED ? new PassThrough() : createInflateRaw(),
        createWriteStream(join(folder, name)),
      );
    }
    entry = nameEnd + zip.readUInt16LE(entry + 30) + zip.readUInt16LE(entry + 32);
  }
}
