// Draws docs/console.png from a real rental, in a home of its own. Run it as `npm run screenshot`.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withHome } from '../bench/home.ts';
import { packageFile } from '../src/host/package.ts';
import { launchChromium } from './chromium.ts';

const browser = await launchChromium();
const dir = mkdtempSync(join(tmpdir(), 'tender-screenshot-'));
try {
  await withHome(dir, async ({ tender }) => {
    await tender('up --bidders 2');
    // The first rental of a home also pays for its start.
    await tender('run -- true');
    await tender('run --hold --name dev --cpus 2 --mem 2G --ttl 8h');

    const page = await browser.newPage({ viewport: { width: 1200, height: 920 }, locale: 'en-US' });
    await page.goto((await tender('ui --no-open')).stdout.trim());
    await page.getByRole('link', { name: 'dev' }).click();
    await page.getByText(/^All \d+ verify$/).waitFor();
    await page.getByRole('button', { name: 'Open a terminal' }).click();
    const lines = page.locator('.xterm-rows > div');
    // As dragging its corner does.
    await lines.first().waitFor();
    await page.evaluate(`document.querySelector('.screen > div').style.height = '150px'`);
    for (const [index, command] of ['id', 'ls --color /', 'df -h /', ''].entries()) {
      await lines.filter({ hasText: 'root@dev' }).nth(index).waitFor();
      if (command) await page.keyboard.type(`${command}\n`);
    }
    await page.mouse.move(0, 0);
    await page.screenshot({ path: packageFile('docs/console.png'), animations: 'disabled' });
  });
} finally {
  await browser.close();
  rmSync(dir, { recursive: true, force: true });
}
