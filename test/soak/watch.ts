import { guestsOn } from './guests.ts';

/** Looks out for what leaves no trace for the audit. Returns a function that stops it. */
export function watch(sites, complain) {
  const lives = new Map();
  function secondMachines() {
    for (const { contract, life } of guestsOn(sites.seller)) {
      if (!contract || !life) continue;
      if ((lives.get(contract) ?? life) !== life) complain(`${contract} got a second machine`);
      lives.set(contract, life);
    }
  }

  // Clients start a daemon that has crashed, so nothing else would show it.
  const daemons = new Map();
  function crashes() {
    for (const site of Object.values(sites)) {
      const known = daemons.get(site);
      if (known && site.read(`/proc/${known}/stat`)) continue;
      if (known && !site.killed.has(known))
        complain(`${site.name}: its daemon died, though nobody killed it`);
      daemons.set(site, site.daemon()?.pid);
    }
  }

  const timers = [setInterval(secondMachines, 100), setInterval(crashes, 500)];
  return () => timers.forEach(clearInterval);
}
