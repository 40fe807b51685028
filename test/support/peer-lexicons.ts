import { readdirSync } from 'node:fs';
import { jsonToLex, Lexicons } from '@atproto/lexicon';
import { interopDir, readInterop } from './interop.ts';

/** The reference implementation's lexicons, in Bluesky's validator. Needs the interop data. */
export function peerLexicons() {
  const files = readdirSync(`${interopDir}/lexicons`, { recursive: true }).filter((name) =>
    name.endsWith('.json'),
  );
  return new Lexicons(files.map((name) => readInterop(`lexicons/${name}`)));
}

/** Throws if one of these `{ value }` records breaks its lexicon. Returns the types that have none there. */
export function validateAsPeer(records) {
  const lexicons = peerLexicons();
  const unchecked = new Set();
  for (const { value } of records) {
    if (lexicons.get(value.$type)) lexicons.assertValidRecord(value.$type, jsonToLex(value));
    else unchecked.add(value.$type);
  }
  return [...unchecked];
}
