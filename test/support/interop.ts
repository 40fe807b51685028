import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** Data produced by other implementations. It is not part of this project: tests that need it skip without it. */
export const interopDir =
  process.env.TENDER_INTEROP_DIR ?? fileURLToPath(new URL('../../../shared/interop', import.meta.url));

export const hasInterop = existsSync(interopDir);

export const readInterop = (name) => JSON.parse(readFileSync(`${interopDir}/${name}`, 'utf8'));
