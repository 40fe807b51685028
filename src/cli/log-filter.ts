export type Entry = Record<string, unknown>;

/**
 * Picks the lines about one contract, on both sides, from a log that is read in order. Lines that do not name
 * it are known by the request or the Bid that an earlier line tied to it.
 */
export function aboutContract(name: string, workspace: string): (entry: Entry) => boolean {
  const ours = new Set<unknown>();
  /** Those of contracts with the same name in other workspaces. */
  const others = new Set<unknown>();
  return (entry) => {
    const ids = [entry.rfp, entry.bid, entry.vm, entry.controller && entry.name].filter(Boolean);
    const isOurs = ids.some((id) => ours.has(id));
    if (!isOurs && entry.contract !== name) return false;
    const isRequesters = entry.bid === undefined && entry.workspace !== undefined;
    const isOther = isRequesters ? entry.workspace !== workspace : ids.some((id) => others.has(id));
    const matches = isOurs || !isOther;
    for (const id of [entry.rfp, entry.bid]) if (id) (matches ? ours : others).add(id);
    return matches;
  };
}
