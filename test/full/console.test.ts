import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { addPastContract, addPastContracts } from '../../bench/past-contracts.ts';
import { Api } from '../../src/client/api.ts';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { lacksChromium, launchChromium, overflowOf, PHONE, visit } from '../support/browser.ts';
import { aGateway } from '../support/gateway.ts';
import { newUser } from '../support/tender.ts';

const MARKUP = `<img src=/x onerror=alert(1)><script>alert(2)</script><a href=//example.invalid>&amp;</a>`;

let browser;

async function open(url) {
  const visited = await visit(browser, url);
  onTestFinished(() => visited.page.context().close());
  return visited;
}

const openLocally = async (user) => open((await user.ok('ui --no-open')).trim());
const button = (page, name) => page.getByRole('button', { name, exact: true });
const card = (page, name) => page.getByRole('region', { name, exact: true });
const rows = (page) => page.locator('tbody tr');
const expectText = (locator, text) =>
  expect.poll(() => locator.textContent(), { timeout: 60_000 }).toContain(text);
const expectPhase = (page, phase) => expectText(page.locator('.page-header .badge'), phase);
const expectFocus = (locator) =>
  expect.poll(() => locator.evaluate((element) => element.matches(':focus'))).toBe(true);

async function signIn(page, { handle, password }) {
  await page.getByLabel('Handle').fill(handle);
  await button(page, 'Continue').click();
  await page.getByLabel('App password').fill(password);
  await button(page, 'Sign in').click();
}

async function rent(page, name) {
  await button(page, 'Rent a machine').click();
  await page.getByLabel('Name').fill(name);
  await page.getByLabel('Memory').fill('512M');
  await button(page, 'Rent').click();
  await expectPhase(page, 'Held');
}

/** `output` must not be part of `command`, or the echo of the keys would do. */
async function expectOutput(page, command, output) {
  await expectFocus(page.getByLabel('Terminal input'));
  await page.keyboard.type(`${command}\n`);
  await expectText(page.locator('.xterm-rows'), output);
}

async function release(page) {
  await button(page, 'Release').click();
  await button(page, 'Release the machine').click();
  await expectPhase(page, 'Released');
}

describe.skipIf(lacksChromium)('the console', () => {
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  test('a held machine is extended, and a time that is no extension is refused', async () => {
    const user = newUser();
    await user.ok('run --hold --name dev --ttl 2h');
    const { page } = await openLocally(user);
    await page.getByRole('link', { name: 'dev', exact: true }).click();
    await button(page, 'Extend').click();
    await page.getByLabel('Time from now').fill('1h');
    await button(page, 'Ask the bidder').click();
    await expectText(page.getByRole('dialog').getByRole('alert'), 'already lasts until');
    await page.getByLabel('Time from now').fill('3d');
    await button(page, 'Ask the bidder').click();
    const days = async () =>
      (Date.parse((await user.json('get contract dev')).status.expiresAt) - Date.now()) / 86_400_000;
    await expect.poll(days).toBeCloseTo(3, 1);
  });

  test('on a gateway, a member signs in, rents, types in the terminal and releases', async () => {
    const gateway = await aGateway();
    const alice = await gateway.admitted('alice');
    const { page, faults } = await open(gateway.url);
    await signIn(page, alice);
    await expectText(page.getByRole('main'), 'No machines yet');

    await button(page, 'Rent a machine').click();
    await page.getByLabel('CPUs').fill('999');
    await button(page, 'Rent').click();
    await expectText(page.getByRole('dialog').getByRole('alert'), 'quota');
    await button(page, 'Cancel').click();
    expect(faults.splice(0)).toEqual([expect.stringContaining('403')]);

    await rent(page, 'hers');
    await button(page, 'Open a terminal').click();
    await expectOutput(page, 'echo $(hostname) says $((6 * 7))', 'hers says 42');
    const [contract] = (await gateway.operator.json('get contracts -A')).items;
    expect(contract).toMatchObject({
      spec: { mem: '512M' },
      status: { contract: { requesterDid: alice.did } },
    });

    await button(page, 'Expose a port').click();
    await page.getByLabel('Port', { exact: true }).fill('8080');
    await button(page, 'Expose').click();
    const address = await card(page, 'Addresses').getByRole('link').getAttribute('href');
    expect(await gateway.operator.ok(`expose -n ${contract.metadata.namespace}`)).toContain(address);
    await button(page, 'Stop exposing port 8080').click();
    await expectText(card(page, 'Addresses'), 'Nothing is exposed');

    await release(page);
    expect(gateway.operator.remains()).toEqual([]);
    await expectText(card(page, 'Signed records'), 'Termination');
    expect(faults).toEqual([]);

    // The page outlives the daemon, and then shows what happened meanwhile.
    await page.getByRole('navigation').getByRole('link', { name: 'Machines' }).click();
    await expectText(rows(page), 'hers');
    await gateway.operator.killDaemon();
    await page.getByText('The connection is lost').waitFor();
    await gateway.operator.ok('up');
    await gateway.operator.ok(`delete contract hers -n ${contract.metadata.namespace}`);
    await expectText(page.getByRole('main'), 'No machines yet');
    expect(await page.getByText('The connection is lost').count()).toBe(0);

    await gateway.operator.ok(`members remove ${alice.did}`);
    await page.getByRole('heading', { name: 'Sign in to Tender' }).waitFor();
  });

  test("by tender ui, the owner does the same, and the machine's page tells its story", async () => {
    const user = newUser();
    await user.ok('up --bidders 2');
    const { page, faults } = await openLocally(user);
    await rent(page, 'dev');
    expect(page.url()).toMatch(/\/machines\/dev$/);

    const { contract, bids } = (await user.json('get contract dev')).status;
    const times = await card(page, 'Timeline')
      .locator('time')
      .evaluateAll((all) => all.map((time) => time.dateTime));
    expect(times).toEqual(Object.values(contract.timestamps).toSorted());
    expect(await card(page, 'Bids').getByRole('listitem').count()).toBe(bids.length);
    await expectText(
      card(page, 'Bids').getByRole('listitem').filter({ hasText: contract.winner.did }),
      'Chosen',
    );
    await expectText(
      card(page, 'Signed records'),
      `All ${(await user.json('verify dev')).records.length} verify`,
    );
    await expectText(card(page, 'Why'), 'NamespaceVM');

    await button(page, 'Open a terminal').click();
    await expectOutput(page, 'echo $((6 * 7)) > /tmp/answer; echo wrote $(cat /tmp/answer)', 'wrote 42');
    expect(await user.ok('ssh dev -- cat /tmp/answer')).toBe('42\n');
    // Several times what the daemon sends before the page has to acknowledge it.
    await expectOutput(page, 'seq 150000; echo counted $?', 'counted 0');

    // Ctrl+C copies a selection, and with none it interrupts.
    await expectOutput(page, 'clear; echo word$((6 * 7)); cat', 'word42');
    await page.locator('.xterm-screen').dblclick({ position: { x: 10, y: 8 } });
    await page.keyboard.press('Control+c');
    await page.keyboard.type('pasted ');
    await page.keyboard.press('Control+Shift+V');
    await expectText(page.locator('.xterm-rows'), 'pasted word42');
    await page.keyboard.press('Control+c');
    await expectText(page.locator('.xterm-rows'), 'root@dev');
    await expectOutput(page, 'echo ended $?', 'ended 130');

    await page.setViewportSize(PHONE);
    await expectOutput(
      page,
      'until [ $(stty size | cut -d" " -f2) -lt 50 ]; do :; done; clear; echo narrow $?',
      'narrow 0',
    );
    expect(await overflowOf(page)).toBe(0);

    await page.keyboard.type('exit 3\n');
    await expectText(card(page, 'Terminal'), 'The shell exited with code 3');
    await button(page, 'Start a new shell').click();
    await expectOutput(page, 'echo still $(cat /tmp/answer)', 'still 42');

    await release(page);
    expect(await user.phases()).toEqual(['Released']);
    expect(user.remains()).toEqual([]);
    expect(faults).toEqual([]);
  });

  test('the keyboard is enough, and a mistake is explained where it was made', async () => {
    const user = newUser();
    const { page, faults } = await openLocally(user);
    const { keyboard } = page;
    async function keys(...all) {
      for (const each of all)
        await (['Tab', 'Enter'].includes(each) ? keyboard.press(each) : keyboard.type(each));
    }
    async function press(name, key = 'Tab') {
      const target = button(page, name);
      await target.waitFor();
      for (
        let presses = 0;
        !(await target.evaluate((element) => element.matches(':focus-visible')));
        presses++
      ) {
        expect(presses, `${key} reaches "${name}"`).toBeLessThan(20);
        await keyboard.press(key);
      }
      await keyboard.press('Enter');
    }

    await press('Rent a machine');
    await keyboard.type('Not a name');
    await press('Rent');
    await expectText(page.getByRole('dialog'), 'Use lower-case letters');
    await expectFocus(page.getByLabel('Name'));
    await keyboard.press('Escape');
    await expectFocus(button(page, 'Rent a machine'));
    expect(await user.phases()).toEqual([]);

    await keyboard.press('Enter');
    await expectFocus(page.getByLabel('Name'));
    await keys('big', 'Tab', 'Tab', '900T', 'Enter');
    await expectText(page.getByRole('alert'), 'No bidder has a machine this large');
    await expectText(card(page, 'Bids'), 'Declined');
    await expectText(card(page, 'Signed records'), 'No deal was made');

    await press('Rent another');
    await expectFocus(page.getByLabel('Name'));
    await keys('small', 'Tab', 'Tab', '1G', 'Enter');
    await press('Open a terminal');
    await expectOutput(page, 'echo $((6 * 7))nd > /tmp/completed; echo wrote $?', 'wrote 0');
    await keys('cat /tmp/comple', 'Tab', 'Enter');
    await expectText(page.locator('.xterm-rows'), '42nd');
    await press('Release', 'Shift+Tab');
    await expectFocus(button(page, 'Cancel'));
    await keyboard.press('Enter');
    await expectFocus(button(page, 'Release'));
    expect((await user.json('get contract small')).spec.release).toBeUndefined();
    await keyboard.press('Enter');
    await press('Release the machine');
    await expectPhase(page, 'Released');
    expect(faults).toEqual([]);
  });

  test('a dark bidder is shown, and its machine can be abandoned', async () => {
    const user = newUser();
    await user.ok('run --hold --name dev');
    await user.change('requester local', { darkAfterSeconds: 2 });
    await user.change('bidder local-1', { suspend: true }, 'Suspended');
    const { page, faults } = await openLocally(user);
    await expectText(rows(page).first(), 'Dark');
    await page.getByRole('link', { name: 'dev' }).click();
    await expectText(page.getByRole('main'), 'no sign of life since');
    await button(page, 'Release').click();
    await button(page, 'Release the machine').click();
    await expectPhase(page, 'Abandoned');
    await expectText(page.getByRole('main'), 'the machine may still run');
    expect((await user.json('get contract dev')).spec.abandon).toBe(true);
    await user.change('bidder local-1', { suspend: false });
    await expectPhase(page, 'Released');
    expect(faults).toEqual([]);
  });

  test("markup in a peer's name, reason or output is shown as text", async () => {
    const user = newUser({ env: { TENDER_DENO: await ensureProgram('deno') } });
    await user.ok('sandbox --name printed -', {
      input: `console.log('${MARKUP}'); console.error('${MARKUP}');`,
    });
    await user.ok('run --hold --name dev');
    await user.ok('ssh dev -- tee /tmp/markup', { input: MARKUP });
    const said = (what) => `${what}: ${MARKUP}`;
    await addPastContract(new Api({ home: user.home }), 'refused', {
      phase: 'Failed',
      reason: said('Reason'),
      message: said('Message'),
      next: said('Next'),
      bids: [{ did: 'did:plc:peer', verdict: 'refused', message: said('Verdict'), next: said('Advice') }],
    });

    const { page, faults } = await openLocally(user);
    await rows(page).first().waitFor();
    // The daemon stores no DID with markup in it, so that is put in on the way.
    await page.routeWebSocket(/\/live/, (socket) =>
      socket
        .connectToServer()
        .onMessage((text) => socket.send(text.replaceAll('did:plc:peer', said('Name')))),
    );
    const goTo = (path) => page.goto(new URL(path, page.url()).href);
    async function expectAsText(locator, text) {
      await expectText(locator, text);
      expect(await page.locator('body :is(img, script, a[href*="example.invalid"])').count()).toBe(0);
    }

    await goTo('/machines');
    await expectAsText(page.getByRole('table'), said('Message'));
    await goTo(`/machines?${new URLSearchParams({ q: said('Search') })}`);
    await expectAsText(page.getByRole('main'), said('Search'));

    await goTo('/machines/refused');
    for (const what of ['Message', 'Next']) await expectAsText(page.getByRole('alert'), said(what));
    for (const what of ['Name', 'Verdict', 'Advice']) await expectAsText(card(page, 'Bids'), said(what));
    for (const what of ['Reason', 'Message']) await expectAsText(card(page, 'Why'), said(what));

    await goTo('/machines/printed');
    await expectAsText(card(page, 'Signed records'), MARKUP);
    expect(await card(page, 'Output').locator('pre').allTextContents()).toEqual([
      `${MARKUP}\n`,
      `${MARKUP}\n`,
    ]);

    // No bidder here writes a record that fails, so the audit's verdict is changed on the way.
    await page.route(/\/chain/, async (route) => {
      const [first, ...rest] = (await (await route.fetch()).json()).records;
      const records = [{ ...first, ok: false, problem: said('Problem') }, ...rest];
      await route.fulfill({ json: { ok: false, records, problems: [said('Chain')] } });
    });
    await goTo('/machines/dev');
    for (const text of ['Does not verify', said('Problem'), said('Chain')])
      await expectAsText(card(page, 'Signed records'), text);
    await button(page, 'Open a terminal').click();
    await expectOutput(page, 'cat /tmp/markup', '<script>');
    await expectAsText(page.locator('.xterm-rows'), '<script>alert(2)</script>');
    expect(faults).toEqual([]);
  });

  test('with 1,000 contracts the page stays small, and search, filters and live changes work', async () => {
    const user = newUser();
    await user.ok('run --name model -- true');
    await addPastContracts(new Api({ home: user.home }), 'model', 999);
    const { page, faults } = await openLocally(user);
    const names = () => rows(page).getByRole('link').allTextContents();
    await expectText(page.getByRole('main'), '1–50 of 1,000');
    expect(await page.locator('*').count()).toBeLessThan(1500);

    const first = await names();
    await button(page, 'Next page').click();
    await expectText(page.getByRole('main'), '51–100 of 1,000');
    expect(new Set([...first, ...(await names())]).size).toBe(100);

    await page.keyboard.press('/');
    await page.keyboard.type('PAST-777');
    await expect.poll(names).toEqual(['past-777']);
    await expect.poll(() => page.url()).toContain('q=PAST-777');
    await rows(page).click();
    await expectText(page.getByRole('heading', { level: 1 }), 'past-777');
    await expectText(card(page, 'Signed records'), 'Termination');
    await page.goBack();
    await expect.poll(names).toEqual(['past-777']);
    await page.getByRole('searchbox').fill('');

    await user.ok('run --hold --name fresh');
    await expectText(rows(page).first(), 'freshHeld');
    await page.getByRole('button', { name: /^Active/ }).click();
    await expect.poll(names).toEqual(['fresh']);
    await user.ok('release fresh');
    await expectText(page.getByRole('main'), 'No active machines');
    await button(page, 'Show all').click();
    await expectText(page.getByRole('main'), '1–50 of 1,001');
    expect(await page.locator('*').count()).toBeLessThan(1500);
    expect(faults).toEqual([]);
  });
});
