// The soak at a small size, and proof that its audit can fail. `npm run test:soak` is the real one.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { makeAudit } from '../soak/audit.ts';
import { descriptors, extraDescriptors, growthProblems } from '../soak/footprints.ts';
import { canSoak, makeMarket } from '../soak/market.ts';
import { SECRET } from '../soak/rentals.ts';
import { settled, soak } from '../soak/soak.ts';
import { watch } from '../soak/watch.ts';

const lines = (...patterns) => expect.arrayContaining(patterns.map((each) => expect.stringMatching(each)));

describe.runIf(canSoak())('the soak', () => {
  test('finds nothing left of 30 rentals and 6 kills', async () => {
    const said = [];
    const size = { rentals: 30, kills: 6, longestSpell: 1000, measureAt: [1], lastWork: 0 };
    expect(await soak({ seed: 1, ...size, say: (line) => said.push(line) }), said.join('\n')).toEqual([]);
    expect(said).toEqual(lines(/^Kills +6:/, /^Freezes +\w+ 1/, /^Partitions +\w+ 1/, /^Full disks +\w+ 1/));
  });

  test('notices each thing that is planted for it', async () => {
    const sites = await makeMarket();
    const { seller, renter } = sites;
    await renter.ok('run --disk 64M -- true');
    const audit = await makeAudit(sites);
    expect(await settled(audit.leftovers)).toEqual([]);
    const baseline = descriptors(sites);
    const violations = [];
    onTestFinished(watch(sites, (text) => violations.push(text)));

    await renter.ok('run --hold --name planted --disk 64M --secret /run/token=-', `${SECRET}planted`);
    expect(await audit.leftovers()).toEqual(
      lines(
        /^seller: process \d+ .*start\.cjs/,
        /^seller: process \d+ slirp4netns/,
        /^seller: folder /,
        /^seller: loop device /,
        /^seller: cgroup /,
        /^seller: Bid .* is Won/,
        /^seller: NamespaceVM /,
        /^seller: reserved tender_bidder_sold_cpus/,
        /^renter: ComputeContract planted is Held/,
      ),
    );
    expect(await audit.secrets()).toEqual(lines(/^renter: secret default\/rentals\/planted/));
    expect((await audit.records()).problems).toEqual(lines(/^0 terminations for/, /^grant /));
    expect((await audit.usage()).problems).toEqual(['1 still counted as running']);
    const none = { market: [], seller: [], renter: [] };
    expect(extraDescriptors(none, baseline)).toHaveLength(3);
    await renter.ok('release planted');
    expect(await settled(audit.leftovers)).toEqual([]);

    // These belong to no rental, so no daemon knows of them.
    await seller.sh(`cd ${seller.disk}; mkdir point; mount -t tmpfs planted point; echo ${SECRET} >stray`);
    const cgroup = join(seller.cgroups[0], 'planted');
    mkdirSync(cgroup);
    expect(await audit.leftovers()).toEqual([
      `seller: cgroup ${cgroup}`,
      `seller: mount ${seller.disk}/point`,
    ]);
    expect(await audit.secrets()).toEqual([`seller: secret in the clear in ${seller.disk}/stray`]);

    await renter.sh(`kill -KILL ${renter.daemon().pid}`);
    await expect.poll(() => violations).toEqual(['renter: its daemon died, though nobody killed it']);
  });

  test('takes growth beyond its bound, or a new daemon, for a problem', () => {
    const first = { seller: { pid: 7, mib: 100 } };
    expect(growthProblems(first, { seller: { pid: 7, mib: 110 } }, 280)).toEqual([]);
    expect(growthProblems(first, { seller: { pid: 7, mib: 130 } }, 280)).toEqual(lines(/grew by 30/));
    expect(growthProblems(first, { seller: { pid: 8, mib: 100 } }, 280)).toEqual(lines(/died/));
  });
});
