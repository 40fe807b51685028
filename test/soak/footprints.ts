// The daemons' memory and descriptors, measured at rest.
import { readlinkSync } from 'node:fs';
import { pause } from './market.ts';
import { attempt } from './site.ts';

/** A daemon collects its garbage after 5 s with no work. */
const REST = 6500;

/** How much a daemon may grow over the stretch that is measured. */
export const ALLOWED_GROWTH_MIB = 16;

/** `lastWork` is how long the daemons still have things to do. */
export async function memoryAtRest(sites, lastWork = 0) {
  await pause(lastWork + REST);
  // The pages of its program come and go with the host's cache, so only anonymous memory counts.
  return measure(sites, (site, pid) => ({
    pid,
    mib: Number(site.read(`/proc/${pid}/status`).match(/^RssAnon:\s*(\d+)/m)[1]) / 1024,
  }));
}

export function descriptors(sites) {
  return measure(sites, (site, pid) =>
    site
      .list(`/proc/${pid}/fd`)
      .flatMap((fd) => attempt(() => readlinkSync(site.outside(`/proc/${pid}/fd/${fd}`))) ?? []),
  );
}

export function extraDescriptors(baseline, now) {
  return Object.entries(now)
    .filter(([name, open]) => open.length > baseline[name].length)
    .map(
      ([name, open]) =>
        `${name}: ${open.length} descriptors, from ${baseline[name].length}: ${open.join(' ')}`,
    );
}

export function growthProblems(first, last, rentals) {
  return Object.entries(last).flatMap(([name, { pid, mib }]) => {
    if (pid !== first[name].pid) return [`${name}: its daemon died, though nobody killed it`];
    const growth = mib - first[name].mib;
    return growth > ALLOWED_GROWTH_MIB
      ? [`${name}: grew by ${growth.toFixed(1)} MiB in ${rentals} rentals`]
      : [];
  });
}

function measure(sites, look) {
  return Object.fromEntries(
    Object.values(sites).map((site) => {
      const daemon = site.daemon();
      if (!daemon) throw new Error(`${site.name}: its daemon died, though nobody killed it`);
      return [site.name, look(site, daemon.pid)];
    }),
  );
}
