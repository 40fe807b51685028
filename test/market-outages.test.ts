import { expect, test } from 'vitest';
import { MINUTE } from '../src/host/clock.ts';
import { startMarket } from './support/market.ts';
import { beginOutage } from './support/outage.ts';

const seal = (side, { clock }) => beginOutage(side.secrets.health, clock);

test('nothing is rented while the vault is away, and its return wakes the contract', async () => {
  const market = await startMarket();
  const end = seal(market.requester, market);
  await market.ask();
  const waiting = await market.expectStatus({ phase: 'Pending', reason: 'VaultSealed' });
  expect(waiting.contract).toBeUndefined();
  end();
  await market.expectStatus({ phase: 'Held' });
});

test("a guest's time to get ready stands still while the vault is away, and then starts anew", async () => {
  const market = await startMarket();
  market.bidder.driver.hangNext('provision');
  await market.ask({ vmReadyTimeoutSec: 60 });
  await market.expectStatus({ reason: 'Booting' });
  const end = seal(market.requester, market);
  await market.clock.advance(2 * MINUTE);
  await market.eventually(market.status).toMatchObject({ reason: 'VaultSealed' });
  end();
  expect((await market.expectStatus({ reason: 'Booting' })).failure).toBeUndefined();
  await market.clock.advance(MINUTE);
  await market.eventually(market.status).toMatchObject({ failure: { reason: 'BootTimeout' } });
});

test('a round of bids that an outage may have spoiled is held again', async () => {
  const market = await startMarket();
  let end;
  market.requester.onWrite = async (write, _kind, { status } = {}) => {
    if (status?.contract?.rfp && !end) {
      end = seal(market.requester, market);
      await market.bidder.kill();
    }
    return write();
  };
  await market.ask();
  await market.eventually(market.status).toMatchObject({ phase: 'Requesting', reason: 'VaultSealed' });
  const spoiled = (await market.status()).contract.rfpUri;
  await market.bidder.restart();
  end();
  await market.eventually(market.status).toMatchObject({ phase: 'Held' });
  expect((await market.status()).contract.rfpUri).not.toBe(spoiled);
});

test('a bidder whose vault is away ends its machines, and is waited for if no other bids', async () => {
  const market = await startMarket();
  await market.rent();
  const end = seal(market.bidder, market);
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  await market.ask({}, 'b');
  await market.expectStatus({ reason: 'Preparing', message: expect.stringContaining('its vault') }, 'b');
  end();
  await market.eventually(() => market.status('b')).toMatchObject({ phase: 'Held' });
  await market.release('b');
  await market.expectNothingLeft();
});
