import { randomInt } from 'node:crypto';
import { expect, test } from 'vitest';
import { canSoak } from './market.ts';
import { soak } from './soak.ts';

function setting(name, fallback) {
  const text = process.env[name] || String(fallback);
  if (!/^\d{1,9}$/.test(text)) throw new Error(`${name} must be a whole number, and is "${text}"`);
  return Number(text);
}

const say = (line) => process.stdout.write(`${line}\n`);

test('rentals under faults leave nothing behind', async () => {
  expect(canSoak(), 'the soak needs root, ip, nft, unshare and nsenter').toBe(true);
  const rentals = setting('SOAK_RENTALS', 1000);
  const kills = setting('SOAK_KILLS', Math.ceil(rentals * 0.11));
  const seed = setting('SOAK_SEED', randomInt(1_000_000));
  say(`SOAK_SEED=${seed} SOAK_RENTALS=${rentals} SOAK_KILLS=${kills}`);
  expect(await soak({ seed, rentals, kills, longestSpell: 15_000, keepLogs: true, say })).toEqual([]);
});
