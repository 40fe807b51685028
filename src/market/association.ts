import { isDid, isRecordKey } from '@atcute/lexicons/syntax';
import { atUri, type StoredRecord, type StrongRef } from '../atproto/records.ts';
import { hasReason } from '../host/errors.ts';
import { NSID } from './nsid.ts';
import { authorOf } from './refs.ts';
import { checkShape, type Value } from './shapes.ts';

export const AGENT_OF = 'https://ident.link/agent-of/';

const READS_PER_EDGE = 2;

/** What a walk reads. Each method throws if it cannot tell. */
export interface Reader {
  /** The `alsoKnownAs` of a DID. One that does not exist has none. */
  aliases(did: string): Promise<string[]>;
  /** Undefined if there is no such record, or no such author. */
  record(uri: string): Promise<StoredRecord | undefined>;
  /** Whether the contract that an accept made still stands. */
  isHeld(accept: StrongRef): Promise<boolean>;
}

export interface Ancestor {
  did: string;
  depth: number;
  /** The earliest expiry on the first path to it, in milliseconds since the epoch. */
  expiresAt?: number;
}

/** Whom an agent acts for. */
export interface Ancestry {
  /** Nearest first. */
  ancestors: Ancestor[];
  /** Those who act for nobody, which may be the agent itself. A cycle or a limit can leave none. */
  roots: string[];
  /** The earliest expiry of a root. */
  expiresAt?: number;
  /** Whether a limit kept an edge from being tried. */
  truncated: boolean;
  /** The lookups that failed. Each may have hidden an edge. */
  errors: unknown[];
}

interface Limits {
  now: number;
  maxDepth?: number;
  /** In reads. */
  budget?: number;
}

interface Edge {
  principal: string;
  expiresAt?: number;
  /** For a grant that is scoped to a contract: who accepted that. */
  acceptedBy?: string;
}

/** The edges upward from each DID, in the order of its document. */
type Graph = Map<string, Edge[]>;

/** Follows operator associations upward from `agent`. It never throws: see `errors`. */
export async function walk(reader: Reader, agent: string, limits: Limits): Promise<Ancestry> {
  const { graph, unfinished, truncated, errors } = await explore(reader, agent, limits);
  dropUnauthorised(graph);
  const reached = reach(graph, agent);
  const roots = reached.filter(({ did }) => !unfinished.has(did) && !graph.get(did)?.length);
  return {
    ancestors: reached.slice(1),
    roots: roots.map(({ did }) => did),
    expiresAt: earliest(...roots.map(({ expiresAt }) => expiresAt)),
    truncated,
    errors,
  };
}

async function explore(reader: Reader, agent: string, { now, maxDepth = 100, budget = 256 }: Limits) {
  const graph: Graph = new Map();
  /** Those who name a principal that was not tried, and so cannot be roots. */
  const unfinished = new Set<string>();
  const errors: unknown[] = [];
  const failed = (error: unknown) => void errors.push(error);
  let truncated = false;

  // A Map's iterator goes on to what is added meanwhile, which makes this breadth-first.
  const paths = new Map([[agent, [agent]]]);
  for (const [did, path] of paths) {
    const tried: string[] = [];
    for (const principal of principalsIn((await reader.aliases(did).catch(failed)) ?? [])) {
      if (path.includes(principal)) unfinished.add(did);
      else if (path.length > maxDepth || budget < READS_PER_EDGE) {
        unfinished.add(did);
        truncated = true;
      } else {
        budget -= READS_PER_EDGE;
        tried.push(principal);
      }
    }
    const found = await Promise.all(tried.map((each) => readEdge(reader, did, each, now).catch(failed)));
    const edges = found.filter((edge) => edge !== undefined);
    graph.set(did, edges);
    for (const { principal } of edges) if (!paths.has(principal)) paths.set(principal, [...path, principal]);
  }
  return { graph, unfinished, truncated, errors };
}

function principalsIn(aliases: string[]): Set<string> {
  const named = aliases.filter((alias) => alias.startsWith(AGENT_OF));
  return new Set(named.map((alias) => alias.slice(AGENT_OF.length)).filter(isDid));
}

async function readEdge(
  reader: Reader,
  agent: string,
  principal: string,
  now: number,
): Promise<Edge | undefined> {
  // The agent's DID is the key of both records, and a did:web with a port cannot be one.
  if (!isRecordKey(agent)) return undefined;
  const [endorsement, grant] = await Promise.all([
    wellFormed(reader, NSID.endorsement, principal, agent),
    wellFormed(reader, NSID.association, principal, agent),
  ]);
  if (endorsement?.agent !== agent || grant?.agent !== agent) return undefined;
  const expiresAt = grant.expiresAt === undefined ? undefined : Date.parse(grant.expiresAt);
  if (!(now < (expiresAt ?? Infinity))) return undefined;
  if (!grant.contract) return { principal, expiresAt };
  if (expiresAt === undefined || !(await reader.isHeld(grant.contract))) return undefined;
  return { principal, expiresAt, acceptedBy: authorOf(grant.contract) };
}

/** A malformed record grants nothing, and is no failed lookup. */
async function wellFormed<C extends typeof NSID.endorsement | typeof NSID.association>(
  reader: Reader,
  collection: C,
  principal: string,
  agent: string,
): Promise<Value<C> | undefined> {
  const record = await reader.record(atUri(principal, collection, agent));
  try {
    return record && checkShape(collection, record).value;
  } catch (error) {
    if (hasReason(error, 'InvalidRecord')) return undefined;
    throw error;
  }
}

/** A contract must be its grantor's, or an ancestor's. An edge that goes can take that standing from another. */
function dropUnauthorised(graph: Graph): void {
  const isAuthorised = ({ principal, acceptedBy }: Edge) =>
    !acceptedBy || reach(graph, principal).some(({ did }) => did === acceptedBy);
  for (let dropped = true; dropped;) {
    dropped = false;
    for (const [did, edges] of graph) {
      const kept = edges.filter(isAuthorised);
      dropped ||= kept.length < edges.length;
      graph.set(did, kept);
    }
  }
}

/** `start` and all above it, breadth-first. */
function reach(graph: Graph, start: string): Ancestor[] {
  const reached = new Map<string, Ancestor>([[start, { did: start, depth: 0 }]]);
  for (const below of reached.values()) {
    for (const { principal: did, expiresAt } of graph.get(below.did) ?? []) {
      if (!reached.has(did))
        reached.set(did, { did, depth: below.depth + 1, expiresAt: earliest(below.expiresAt, expiresAt) });
    }
  }
  return [...reached.values()];
}

function earliest(...times: (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length > 0 ? Math.min(...known) : undefined;
}
