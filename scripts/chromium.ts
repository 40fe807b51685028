import { type Browser, chromium } from 'playwright-core';
import { findProgram } from '../src/host/programs.ts';

export const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
];

/** The host's Chromium, for tests, benches and screenshots. The caller closes it. */
export function launchChromium(): Promise<Browser> {
  const executablePath = findProgram('chromium');
  if (!executablePath) throw new Error('chromium is not installed. On Debian: sudo apt install chromium');
  return chromium.launch({ executablePath, args: QUIET });
}
