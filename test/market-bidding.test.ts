import { expect, test } from 'vitest';
import { Bid } from '../src/kinds/bid.ts';
import { removeVouch, vouch } from '../src/market/vouch.ts';
import { FakeDriver } from './support/fake-driver.ts';
import { startMarket } from './support/market.ts';

const failure = (reason, next) => ({ phase: 'Failed', reason, next: expect.stringContaining(next) });
const started = ({ bidders }) => bidders.map(({ driver }) => driver.started.length);

/** Holds back the side's first write that `matches`. Resolves to a function that lets it through. */
function holdWrite(side, matches) {
  return new Promise((reached) => {
    side.onWrite = async (write, ...args) => {
      if (matches(args[1])) {
        side.onWrite = undefined;
        await new Promise(reached);
      }
      return write();
    };
  });
}
const isChoice = (draft) => draft.status?.contract?.phase === 'winner_selected';

test('of several bidders one starts a machine, and pin and deny decide which', async () => {
  const market = await startMarket({ bidders: [{}, {}, {}] });
  const [a, b, c] = market.bidders.map(({ did }) => did);
  expect((await market.rent({ bidderDids: [b] }, 'pinned')).contract.winner.did).toBe(b);
  expect((await market.rent({ denyBidderDids: [a, b] }, 'denied')).contract.winner.did).toBe(c);
  expect(started(market)).toEqual([0, 1, 1]);
  expect(await market.bidder.list(Bid)).toEqual([]);
  await market.ask({ denyBidderDids: [a, b, c] }, 'none');
  await market.expectStatus(failure('Denied', '--deny'), 'none');
  await market.rent();
  expect(started(market).reduce((sum, each) => sum + each)).toBe(3);
});

test('a request that is too large or unreadable fails at once', async () => {
  const market = await startMarket();
  await market.ask({ mem: '9G' });
  expect((await market.expectStatus(failure('TooLarge', '--mem'))).message).toContain('at most 8G of memory');
  await market.ask({ userData: 'runcmd: [' }, 'b');
  await market.expectStatus(failure('InvalidUserData', 'Mend'), 'b');
});

test('distrust in either direction names the vouch that mends it', async () => {
  const market = await startMarket({ bidders: [{ trusts: false, trusted: false }] });
  const { bidder, requester } = market;
  await market.ask({ bidderDids: [bidder.did] });
  await market.expectStatus(failure('Untrusted', `tender vouch ${requester.did} --as seller`));
  await vouch(bidder.party, requester.did);
  await market.ask({ bidderDids: [bidder.did] }, 'b');
  await market.expectStatus(failure('Untrusted', `tender vouch ${bidder.did}`), 'b');
  await vouch(requester.party, bidder.did);
  await market.rent({}, 'c');
  expect(started(market)).toEqual([1]);
});

test.each([
  ['there is no bidder', [], 'tender up'],
  ['the bidder is suspended', [{ suspendParticipation: true }], 'tender resume'],
])('nobody is online when %s', async (_title, bidders, next) => {
  const market = await startMarket({ bidders });
  await market.ask();
  await market.expectStatus(failure('NoBidders', next));
  expect(started(market)).not.toContain(1);
});

test('a dead bidder is given up long before the window closes, and holds up no other', async () => {
  const market = await startMarket({ bidders: [{}, {}] });
  await market.bidder.kill();
  await market.rent({}, 'b');
  const asked = market.clock.now();
  await market.ask({ bidderDids: [market.bidder.did] });
  await market.eventually(market.status).toMatchObject(failure('NoBidders', 'tender up'));
  expect(market.clock.now() - asked).toBeLessThan(300_000);
});

test('a full bidder says so, and has room as soon as a release is reported', async () => {
  const market = await startMarket();
  await market.rent({ mem: '8G' });
  await market.ask({}, 'b');
  await market.expectStatus(failure('Full', 'Release a machine'), 'b');
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  await market.rent({ mem: '8G' }, 'c');
  expect(started(market)).toEqual([2]);
});

test('a shared kernel is rented to the operator alone', async () => {
  const market = await startMarket({
    bidders: [{ driver: Object.assign(new FakeDriver(), { sharesKernel: true }) }],
  });
  const { bidder, requester } = market;
  await market.ask();
  await market.expectStatus(failure('OperatorOnly', 'sharedKernel'));
  bidder.object = { ...bidder.object, spec: { ...bidder.object.spec, operator: requester.did } };
  await bidder.restart();
  await market.rent({}, 'b');
  expect(started(market)).toEqual([1]);
});

test('an unfit host gives its fix, and sells without a restart once it is mended', async () => {
  const driver = new FakeDriver();
  driver.findings = [{ name: 'userns', status: 'failed', detail: 'forbidden', fix: 'Allow them.' }];
  const market = await startMarket({ bidders: [{ driver }] });
  await market.ask();
  await market.expectStatus(failure('HostUnfit', 'Allow them.'));
  driver.findings = [];
  await market.rent({}, 'b');
  expect(started(market)).toEqual([1]);
});

test('a probe of the host that throws is made again', async () => {
  const driver = new FakeDriver();
  driver.failNext('check');
  const market = await startMarket({ bidders: [{ driver }] });
  await market.rent();
  expect(driver.calls.check).toBe(2);
});

test('when the winner refuses, the next bid is taken', async () => {
  const market = await startMarket({ bidders: [{}, {}] });
  let first;
  const held = holdWrite(
    market.requester,
    (draft) => isChoice(draft) && (first = draft.status.contract.winner),
  );
  await market.ask();
  const resume = await held;
  await removeVouch(market.bidders.find(({ did }) => did === first.did).party, market.requester.did);
  resume();
  const { bids, contract } = await market.expectStatus({ phase: 'Held' });
  expect(contract.winner.did).not.toBe(first.did);
  expect(bids).toContainEqual(expect.objectContaining({ ...first, verdict: 'refused', reason: 'Untrusted' }));
  expect(started(market).toSorted()).toEqual([0, 1]);
});

test('a race for the last places oversells nothing, nor does a restart', async () => {
  const market = await startMarket({ bidders: [{ maxConcurrentGuests: 2 }] });
  async function race(prefix) {
    const names = Array.from({ length: 8 }, (_, index) => `${prefix}${index}`);
    await Promise.all(names.map((name) => market.ask({}, name)));
    const reasons = async () => (await Promise.all(names.map(market.status))).map(({ reason }) => reason);
    await expect.poll(async () => (await reasons()).every((each) => /^(Held|Full)$/.test(each))).toBe(true);
    return (await reasons()).filter((reason) => reason === 'Held').length;
  }
  await market.rent();
  await market.bidder.restart();
  expect(await race('b')).toBe(1);
  await market.bidder.restart();
  expect(await race('c')).toBe(0);
  expect(started(market)).toEqual([2]);
});

test('a bidder that has drained refuses the accept of a bid that was still open', async () => {
  const market = await startMarket();
  const held = holdWrite(market.requester, isChoice);
  await market.ask();
  const resume = await held;
  await market.bidder.instance.drain();
  resume();
  await market.expectStatus(failure('Draining', 'another bidder'));
  expect(started(market)).toEqual([0]);
});

test('a bidder that never makes up its mind fails the contract when the window closes', async () => {
  const driver = new FakeDriver();
  driver.hangNext('check');
  const market = await startMarket({ bidders: [{ driver }], requester: { bidWindowSeconds: 1 } });
  await market.ask();
  await market.eventually(market.status).toMatchObject(failure('NoBid', 'bidWindowSeconds'));
  expect(started(market)).toEqual([0]);
});
