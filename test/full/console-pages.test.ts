import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { lacksChromium, launchChromium, overflowOf, visit, WIDE } from '../support/browser.ts';
import { canRunNodes, deployment } from '../support/cluster.ts';
import { aGateway } from '../support/gateway.ts';
import { kubectlFor, sharedCache } from '../support/kubernetes.ts';
import { newUser } from '../support/tender.ts';

const MARKUP = '<img/src=/x/onerror=alert(1)><b>bold</b>';
const SLOW = { timeout: 60_000, interval: 100 };

let browser;

async function open(url) {
  const visited = await visit(browser, url);
  onTestFinished(() => visited.page.context().close());
  return visited;
}

const openLocally = async (user) => open((await user.ok('ui --no-open')).trim());
const button = (within, name) => within.getByRole('button', { name, exact: true });
const link = (within, name) => within.getByRole('link', { name, exact: true });
const card = (page, name) => page.getByRole('region', { name, exact: true });
const row = (within, hasText) => within.getByRole('row').filter({ hasText });
const goTo = (page, name) => link(page.getByRole('navigation', { name: 'Main' }), name).click();
const textOf = async (locator) => (await locator.allInnerTexts()).join(' ').replaceAll(/\s+/g, ' ');
const expectText = (locator, text) => expect.poll(() => textOf(locator), SLOW).toMatch(text);
const expectPhase = (page, phase) => expectText(page.locator('.page-header .badge'), phase);

async function confirm(page, action) {
  await button(page.getByRole('dialog'), action).click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

/** Resolves to the real kubectl, with that file. */
async function downloadKubeconfig(page, cluster, folder) {
  await button(page, 'Download a kubeconfig').click();
  const [download] = await Promise.all([page.waitForEvent('download'), confirm(page, 'Download')]);
  expect(download.suggestedFilename()).toBe(`${cluster}.kubeconfig`);
  const file = join(folder, 'kubeconfig');
  await download.saveAs(file);
  return kubectlFor(file);
}

/** No markup became an element, and all fits a small phone. With SCREENSHOTS=FOLDER, it also takes pictures. */
async function expectSound(page, name) {
  expect(await page.locator('img, b').count(), name).toBe(0);
  for (const viewport of [{ width: 360, height: 740 }, WIDE]) {
    await page.setViewportSize(viewport);
    await expect.poll(() => overflowOf(page), { message: name }).toBe(0);
    // A card clips what is too wide for it, which the page's width does not show.
    const clipped = () =>
      page
        .locator('.card, dialog')
        .evaluateAll((all) => all.filter((each) => each.scrollWidth > each.clientWidth).length);
    await expect.poll(clipped, { message: name }).toBe(0);
    const folder = process.env.SCREENSHOTS;
    if (folder)
      await page.screenshot({ path: join(folder, `${name}-${viewport.width}.png`), fullPage: true });
  }
}

const SHOP = `apiVersion: socialweb.computer/v1alpha1
kind: Infra
metadata:
  name: shop
spec:
  description: "${MARKUP}"
  contracts:
    - { name: web, state: Requested, mem: 256M }
    - { name: spare }
`;

describe.skipIf(lacksChromium)("the console's pages", () => {
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  test('a member signs in, applies an Infra and adds a key, and the operator sees the guest and evicts it', async () => {
    const gateway = await aGateway();
    const { operator } = gateway;
    const alice = await gateway.admitted('alice');
    const { page, faults } = await open(
      `${gateway.url}/?${new URLSearchParams({ error: 'Expired', message: MARKUP })}`,
    );
    const [alert, main] = [page.getByRole('alert'), page.getByRole('main')];

    // Signing in, by keyboard alone.
    await expectText(alert, MARKUP);
    await expectText(main, 'What you rent is public');
    await expectSound(page, 'sign-in');
    await page.keyboard.type('alice@example.com\n');
    await expectText(alert, 'not an email address');
    await page.keyboard.press('ControlOrMeta+a');
    await page.keyboard.type(`@${alice.handle}\n`);
    await page.locator('input[type=password]:focus').waitFor();
    await page.keyboard.type('wrong\n');
    await expectText(alert, 'Check the password');
    await page.keyboard.press('ControlOrMeta+a');
    await page.keyboard.type(`${alice.password}\n`);
    await goTo(page, 'Infra');
    expect(faults.splice(0)).toEqual([expect.stringContaining('400'), expect.stringContaining('401')]);
    await expectText(main, 'Nothing is declared yet');
    expect(await link(page, 'Selling').count()).toBe(0);

    // A bad manifest, dropped as a file.
    await goTo(page, 'Apply YAML');
    const editor = page.getByLabel('Manifest');
    const bad = SHOP.replace('state: Requested', `state: "${MARKUP}"`);
    const dataTransfer = await page.evaluateHandle(
      (text) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], 'shop.yaml'));
        return transfer;
      },
      `\uFEFF${bad.replaceAll('\n', '\r\n')}`,
    );
    await editor.dispatchEvent('drop', { dataTransfer });
    await expect.poll(() => editor.inputValue()).toBe(bad);
    await button(page, 'Apply').click();
    await expectText(card(page, '1 fault'), /Nothing was changed.*spec\.contracts\[0\]\.state.*<img/);
    expect(await page.locator('mark.tone-bad').allTextContents()).toEqual(['8']);
    await button(page, 'Line 8').click();
    expect(await editor.evaluate((area) => area.value.slice(area.selectionStart, area.selectionEnd))).toBe(
      bad.split('\n')[7],
    );
    await expectSound(page, 'apply-fault');
    const picker = page.locator('input[type=file]');
    await picker.setInputFiles({
      name: 'a.png',
      mimeType: 'image/png',
      buffer: Buffer.from([0x89, 0x50, 0]),
    });
    await expectText(alert, '"a.png" is not a text file');
    await picker.setInputFiles({
      name: 'shop.yaml',
      mimeType: 'text/yaml',
      buffer: Buffer.from(`\uFEFF${SHOP}`, 'utf16le'),
    });
    await expect.poll(() => editor.inputValue()).toBe(SHOP);

    // The example and a dry run store nothing.
    await button(page, 'Dry run').click();
    await expectText(card(page, 'No faults'), /shop Infra Would be created Warning.*Has no state.*Line 9/);
    await editor.fill('');
    await button(page, 'Use an example').click();
    await button(page, 'Dry run').click();
    await expectText(card(page, 'No faults'), /Would be created$/);
    expect((await operator.json('get infras -A')).items).toEqual([]);

    await editor.fill(SHOP);
    await editor.press('Control+Enter');
    await link(card(page, 'Applied'), 'shop').click();
    await expectPhase(page, 'Deployed');
    await expectText(main, MARKUP);
    await expectText(row(page, 'spare'), 'Staged');
    await expectSound(page, 'infra');
    await link(card(page, 'Entries'), 'web').click();
    await expectPhase(page, 'Held');

    // Quotas and keys.
    await goTo(page, 'Account');
    await expectText(card(page, 'Quotas'), /Machines 1 of 4.*Memory 0\.25 of 16 GiB/);
    expect(
      (await operator.exec(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-C', MARKUP, '-f', 'key'])).code,
    ).toBe(0);
    const [, fingerprint] = (await operator.exec(['ssh-keygen', '-lf', 'key.pub'])).stdout.split(' ');
    const sent = [];
    page.on('request', (request) => sent.push(request.postData() ?? ''));
    await button(page, 'Add a key').click();
    await page.getByLabel('Public key').fill(readFileSync(join(operator.cwd, 'key'), 'utf8'));
    await button(page, 'Add').click();
    await expectText(page.getByRole('dialog'), 'This is a private key');
    await expectSound(page, 'add-key');
    await page.getByLabel('Public key').fill(readFileSync(join(operator.cwd, 'key.pub'), 'utf8'));
    await confirm(page, 'Add');
    await expectText(card(page, 'SSH keys'), `${MARKUP} ${fingerprint}`);
    expect(sent.filter((body) => body.includes('"key"'))).toEqual([expect.stringContaining('ssh-ed25519 ')]);
    const { port } = new URL((await operator.json('get sshserver gateway')).status.endpoint);
    await expectText(card(page, 'SSH keys'), `ssh ${alice.handle}@127.0.0.1 -p ${port}`);
    await expectSound(page, 'account');
    await button(page, `Remove ${MARKUP}`).click();
    await confirm(page, 'Remove');
    await expectText(card(page, 'SSH keys'), 'No keys yet');

    // The operator's side. Alice's page follows it with no reload.
    const seller = await openLocally(operator);
    await goTo(seller.page, 'Selling');
    const bidder = card(seller.page, 'Bidder local-1');
    await expectText(
      row(card(seller.page, 'Guests'), 'infra-shop-web'),
      `${alice.handle} Running 1 CPU · 256 MiB`,
    );
    await expectText(bidder, /Selling.*Guests 1 .*CPUs 1 of \d/);
    await button(seller.page, 'By day').click();
    await expectText(row(card(seller.page, 'Usage'), alice.handle), /\d{4}-\d\d-\d\d 1 /);
    await expectSound(seller.page, 'selling');
    await button(bidder, 'Drain local-1').click();
    await expectText(bidder, 'Draining');
    await button(seller.page, 'Evict infra-shop-web').click();
    await confirm(seller.page, 'Evict');
    await expectText(card(seller.page, 'Guests'), 'No guest is running');
    await expectText(bidder, 'Drained');
    await button(bidder, 'Resume local-1').click();
    await expectText(bidder, 'Selling');
    await expectText(card(page, 'Quotas'), 'Machines 0 of 4');

    await goTo(page, 'Infra');
    await expectText(row(page, 'shop'), '0 of 2');
    await expectSound(page, 'infras');
    await link(page, 'shop').click();
    await button(page, 'Delete').click();
    await confirm(page, 'Delete');
    await expectText(main, 'Nothing is declared yet');

    await goTo(page, 'Account');
    await button(page, 'Sign out').click();
    await page.getByLabel('Handle').waitFor();
    await page.reload();
    await page.getByLabel('Handle').waitFor();

    // The local Pds has no OAuth, so these answers stand in for a server that has, and for a hostile one.
    for (const redirect of ['javascript:alert(1)', `${gateway.url}/approve`]) {
      await page.route('**/auth/start', (route) => route.fulfill({ json: { redirect } }), { times: 1 });
      await page.getByLabel('Handle').fill(alice.handle);
      await button(page, 'Continue').click();
      if (redirect.startsWith('http')) await page.waitForURL(redirect);
      else await expectText(alert, 'not a web address');
    }

    const stranger = await open(new URL(seller.page.url()).origin);
    await expectText(stranger.page.getByRole('main'), /Open the console from a terminal.*tender ui/);
    await expectSound(stranger.page, 'signed-out');
    expect([...faults, ...seller.faults, ...stranger.faults]).toEqual([]);
  });

  test.runIf(canRunNodes)(
    'a cluster is created, used with kubectl, plotted, stopped and deleted',
    async () => {
      const user = newUser({ env: sharedCache });
      const { page, faults } = await openLocally(user);
      await goTo(page, 'Clusters');
      await button(page, 'Create a cluster').click();
      await page.getByLabel('Name').fill(MARKUP);
      await page.getByLabel('Fewest nodes').fill('11');
      await button(page, 'Create').click();
      await expectText(page.getByRole('dialog'), /Use lower-case letters.*more than the most/);
      await expectSound(page, 'create-cluster');
      await page.getByLabel('Name').fill('demo');
      await page.getByLabel('Fewest nodes').fill('0');
      await page.getByLabel('Most nodes').fill('2');
      await confirm(page, 'Create');
      await expectPhase(page, 'Ready');
      const legend = page.locator('figcaption');
      await expectText(legend, 'Pending pods 0 Nodes starting 0 Nodes 0 Now');

      const kubectl = await downloadKubeconfig(page, 'demo', user.cwd);

      // No such image can be had, so the pod goes on waiting once it has its node, and its kubelet quotes the name.
      const web = deployment('web');
      web.spec.template.spec.containers[0].image = MARKUP;
      expect(await kubectl('apply -f -', { input: JSON.stringify(web) })).toMatchObject({ code: 0 });
      await expectText(row(card(page, 'Nodes'), 'demo-node1'), 'Running');
      await expectText(card(page, 'Waiting pods'), MARKUP);
      await expectText(legend, /Nodes starting 0 Nodes 1 Now/);
      for (const series of ['pending', 'nodes'])
        expect((await page.locator(`.series-${series} .plot-line`).boundingBox()).height).toBeGreaterThan(50);
      await expectSound(page, 'cluster');

      const slider = page.getByRole('slider');
      await slider.press('Home');
      await expectText(legend, /Pending pods 0 Nodes starting 0 Nodes 0 \d\d:\d\d/);
      await slider.press('ArrowRight');
      await expectText(legend, /Pending pods 1 Nodes starting \d Nodes 0 \d\d:\d\d/);
      expect(await slider.getAttribute('aria-valuetext')).toContain('1 pending pod, 0 nodes');
      const frame = page.locator('.plot-frame');
      await frame.hover({ position: { x: (await frame.boundingBox()).width - 2, y: 60 } });
      await expectText(legend, /Nodes 1 \d\d:\d\d/);
      await page.getByText('Show as a table').click();
      await expectText(page.getByRole('table', { name: 'Changes' }), /:\d\d 1 1 0 .*:\d\d 0 0 0$/);

      await page.getByRole('button', { name: /^Revoke / }).click();
      await confirm(page, 'Revoke');
      await expect.poll(async () => (await kubectl('get pods')).stderr).toContain('Forbidden');

      await button(page, 'Stop').click();
      await confirm(page, 'Stop');
      await expectPhase(page, 'Stopped');
      await expectText(card(page, 'Nodes'), 'No nodes');
      await expectSound(page, 'cluster-stopped');
      await button(page, 'Start').click();
      await expectPhase(page, 'Ready');
      await goTo(page, 'Clusters');
      await expectText(row(page, 'demo'), /Ready \d of 2/);
      await expectSound(page, 'clusters');
      await link(page, 'demo').click();
      await button(page, 'Delete').click();
      await confirm(page, 'Delete');
      await expectText(page.getByRole('main'), 'No clusters yet');
      expect(faults).toEqual([]);
    },
  );

  test.runIf(canRunNodes)(
    "a member's cluster gives a kubeconfig through the gateway, and an address to a Service",
    async () => {
      const gateway = await aGateway({ operator: newUser({ env: sharedCache }) });
      const alice = await gateway.admitted('alice');
      const { page, faults } = await open(`${gateway.url}/clusters`);
      await page.getByLabel('Handle').fill(alice.handle);
      await button(page, 'Continue').click();
      await page.getByLabel('App password').fill(alice.password);
      await button(page, 'Sign in').click();
      await button(page, 'Create a cluster').click();
      await page.getByLabel('Name').fill('hers');
      await confirm(page, 'Create');
      await expectPhase(page, 'Ready');
      await expectText(page.getByRole('main'), /Nodes 0 of 4 .*VMs only.*Pending pods 0/);

      const kubectl = await downloadKubeconfig(page, 'hers', gateway.operator.cwd);
      expect(await kubectl('create service clusterip web --tcp 80')).toMatchObject({ code: 0 });
      await button(page, 'Expose a Service').click();
      await page.getByLabel('Service', { exact: true }).fill('web');
      await page.getByLabel('Port', { exact: true }).fill('80');
      await confirm(page, 'Expose');
      await expectText(card(page, 'Addresses').getByRole('link'), new URL(gateway.url).port);
      await expectSound(page, 'member-cluster');
      expect(faults).toEqual([]);

      await goTo(page, 'Clusters');
      await button(page, 'Create a cluster').click();
      await page.getByLabel('Name').fill('another');
      await button(page, 'Create').click();
      await expectText(page.getByRole('alert'), /quota of clusters is 1.*Delete a cluster/);
    },
  );
});
