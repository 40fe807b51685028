import { TenderError } from '../../../src/host/errors.ts';
import { MiB } from '../../../src/kinds/quantity.ts';

const MAX_BYTES = MiB;

/** The files as one text of several documents. */
export async function readManifests(files: File[]): Promise<string> {
  if (files.reduce((sum, { size }) => sum + size, 0) > MAX_BYTES)
    throw new TenderError('TooLarge', 'that is more than the 1 MiB that can be applied at once', {
      next: 'Split it, or use: tender apply -f FILE',
    });
  const texts = await Promise.all(files.map(read));
  return texts.map((text) => (text.endsWith('\n') ? text : `${text}\n`)).join('---\n');
}

async function read(file: File): Promise<string> {
  try {
    const bytes = new Uint8Array(await file.arrayBuffer());
    // PowerShell's ">" writes UTF-16.
    const encoding = { '255,254': 'utf-16le', '254,255': 'utf-16be' }[bytes.slice(0, 2).join()] ?? 'utf-8';
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes('\0')) return text.replaceAll(/\r\n?/g, '\n');
  } catch {
    // A folder, or bytes that are no text.
  }
  throw new TenderError('Invalid', `"${file.name}" is not a text file`, {
    next: 'Choose a YAML or JSON file.',
  });
}
