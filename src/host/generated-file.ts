import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { readIfThere } from './files.ts';
import { shortHash } from './hash.ts';

const sealOf = (text: string) =>
  `# Tender replaces this file only while it is unedited: ${shortHash(text, 12)}\n`;

/** Writes a file whose comments begin with "#". Returns false, and changes nothing, if a person has written or edited it. */
export function writeUnlessEdited(file: string, text: string): boolean {
  const earlier = readIfThere(file);
  const body = earlier?.replace(/.*\n$/, '') ?? '';
  if (earlier && earlier !== body + sealOf(body)) return false;
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text + sealOf(text));
  return true;
}
