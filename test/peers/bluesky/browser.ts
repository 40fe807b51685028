import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { onTestFinished } from 'vitest';
import { QUIET } from '../../../scripts/chromium.ts';
import { findProgram } from '../../../src/host/programs.ts';
import { shellWords } from '../../../src/host/shell.ts';
import { scratch } from '../../support/scratch.ts';

/** A page of a new Chromium on `host`, until the test ends. */
export async function pageOn(host) {
  const executablePath = join(scratch(), 'chromium');
  writeFileSync(
    executablePath,
    `#!/bin/sh\nexec ${shellWords(...host.enter, findProgram('chromium'))} "$@"\n`,
    {
      mode: 0o755,
    },
  );
  const browser = await chromium.launch({ executablePath, args: QUIET });
  onTestFinished(() => browser.close());
  // The PDS has a certificate of the test's own making.
  const page = await browser.newPage({ ignoreHTTPSErrors: true, locale: 'en-US' });
  page.setDefaultTimeout(60_000);
  return page;
}

/** Answers a sign-in in a Chromium on `host`, and returns the address that it was sent on to. */
export async function answerInBrowser(host, url, { password }, button = 'Authorize') {
  const page = await pageOn(host);
  await page.goto(url);
  await page.locator('input[type=password]').fill(password);
  await page.keyboard.press('Enter');
  const redirect = page.waitForRequest((request) => request.url().startsWith('http://127.0.0.1:'));
  await page.getByRole('button', { name: button }).click({ noWaitAfter: true });
  const request = await redirect;
  await request.response();
  await page.close();
  return request.url();
}
