// The console's list of machines in Chromium, with 1,000 contracts beside the same with 10.
import type { Browser, Page } from 'playwright-core';
import { launchChromium } from '../scripts/chromium.ts';
import { Api } from '../src/client/api.ts';
import { contractsOf } from '../src/client/objects.ts';
import { withHome } from './home.ts';
import { type Figure, medians } from './measure.ts';
import { addPastContract, addPastContracts } from './past-contracts.ts';

const [ROUNDS, FEW, MANY] = [9, 10, 1000];

/** Runs `script` in the page, and gives the page's time at the end of the first frame in which `condition` holds. */
const drawnAt = (page: Page, condition: string, script = '') =>
  page.evaluate<number>(`(async () => {
    ${script};
    do await new Promise(requestAnimationFrame); while (!(${condition}));
    await new Promise((resolve) => setTimeout(resolve));
    return performance.now() - (globalThis.began ?? 0);
  })()`);

const ROWS = `document.querySelectorAll('tbody tr').length`;
const TOTAL = `document.querySelector('.segments .muted').textContent.replace(',', '')`;

const typing = (text: string) => `
  const input = document.querySelector('input[type=search]');
  globalThis.began = performance.now();
  input.value = '${text}';
  input.dispatchEvent(new Event('input'))`;

type Measures = Record<'load' | 'search' | 'change' | 'elements', () => Promise<number>>;

function withList<T>(dir: string, browser: Browser, count: number, use: (measures: Measures) => Promise<T>) {
  return withHome(dir, async ({ home, tender }) => {
    const api = new Api({ home });
    const contracts = contractsOf(api);
    await tender('run --name model -- true');
    await addPastContracts(api, 'model', count - 1);
    const page = await browser.newPage();
    await page.goto((await tender('ui --no-open')).stdout.trim());
    await drawnAt(page, `${ROWS} > 0`);
    const list = new URL('/machines', page.url()).href;
    let deleted = 0;
    return use({
      async load() {
        await page.goto(list, { waitUntil: 'commit' });
        return drawnAt(page, `${ROWS} > 0`);
      },
      async search() {
        await drawnAt(page, `${ROWS} === 1`, typing('model'));
        // The slower direction: from one row to a full page.
        return drawnAt(page, `${ROWS} > 1`, typing(''));
      },
      async change() {
        const name = `past-${++deleted}`;
        const contract = await contracts.get(name);
        const began = performance.now();
        await Promise.all([contracts.delete(contract), drawnAt(page, `${TOTAL} === '${count - 1}'`)]);
        const ms = performance.now() - began;
        await addPastContract(api, name, contract.status);
        await drawnAt(page, `${TOTAL} === '${count}'`);
        return ms;
      },
      elements: () => page.locator('*').count(),
    }).finally(() => page.close());
  });
}

export async function webConsole(dir: string): Promise<Figure[]> {
  const browser = await launchChromium();
  async function compare(few: Measures, many: Measures): Promise<Figure[]> {
    async function figure(
      name: keyof Measures,
      what: string,
      unit: string,
      target?: number,
    ): Promise<Figure> {
      const { value, floor } = await medians(ROUNDS, { value: many[name], floor: few[name] });
      return {
        what: `${MANY} contracts: ${what}`,
        value,
        unit,
        target,
        floor: { value: floor, of: `${FEW} contracts` },
      };
    }
    return [
      await figure('load', 'load the list', 'ms', 1000),
      await figure('search', 'a key in the search', 'ms', 100),
      await figure('change', 'a deletion is drawn', 'ms', 250),
      await figure('elements', 'size of the page', 'tags'),
    ];
  }
  return withList(dir, browser, FEW, (few) =>
    withList(dir, browser, MANY, (many) => compare(few, many)),
  ).finally(() => browser.close());
}
