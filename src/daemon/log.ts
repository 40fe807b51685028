import { destination, pino, stdTimeFunctions } from 'pino';
import type { Log } from '../host/log.ts';

export function openLog(): Log {
  const output = destination({ fd: 1, sync: true });
  // A full disk must not stop a release.
  output.on('error', () => {});
  const formatters = { level: (level: string) => ({ level }) };
  return pino(
    {
      level: process.env.TENDER_DEBUG ? 'debug' : 'info',
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters,
    },
    output,
  );
}
