import { MemoryBlockStore, MSTNode, NodeStore, NodeWrangler } from '@atcute/mst';
import type { Block } from '../records.ts';

/** A record's new CID, or null to remove it. */
export interface Edit {
  path: string;
  cid: string | null;
}

export interface EditedTree {
  root: string;
  added: Block[];
  /** Nodes that the new tree no longer uses. */
  dropped: string[];
  /** The nodes that let a stranger undo the edits and arrive at the old root. */
  proof: Block[];
}

type LoadNode = (cid: string) => Uint8Array<ArrayBuffer> | undefined;

/** Reads through to the stored nodes, and keeps new ones in memory. */
class Draft extends MemoryBlockStore {
  readonly #load: LoadNode;

  constructor(load: LoadNode) {
    super();
    this.#load = load;
  }

  override async get(cid: string) {
    return this.blocks.get(cid) ?? this.#load(cid) ?? null;
  }
}

/** Works out what `edits` do to a Merkle search tree, touching only the nodes near them. Stores nothing. */
export async function editTree(
  load: LoadNode,
  oldRoot: string | null,
  edits: readonly Edit[],
): Promise<EditedTree> {
  const draft = new Draft(load);
  const nodes = new NodeStore(draft);
  const wrangler = new NodeWrangler(nodes);
  const empty = await nodes.put(MSTNode.empty());

  let root = oldRoot ?? (await empty.cid()).$link;
  for (const { path, cid } of edits) {
    root = await (cid ? wrangler.putRecord(root, path, { $link: cid }) : wrangler.deleteRecord(root, path));
  }

  // The new tree is drafted nodes on top of untouched subtrees. What else the old tree held is garbage.
  const added = await walk(nodes, root, (cid) => draft.blocks.has(cid));
  const kept = new Set([root, ...added.flatMap(({ node }) => children(node))]);
  const dropped = oldRoot ? await walk(nodes, oldRoot, (cid) => !kept.has(cid)) : [];
  const proof: Visit[] = [];
  for (const { path } of edits) proof.push(...(await around(nodes, root, path)));
  return {
    root,
    added: await blocksOf(added),
    dropped: dropped.map(({ cid }) => cid),
    proof: await blocksOf(proof),
  };
}

/** The nodes that show a stranger what the tree holds at `path`, or that it holds nothing there. */
export async function provePath(load: LoadNode, root: string, path: string): Promise<Block[]> {
  return blocksOf(await around(new NodeStore(new Draft(load)), root, path));
}

interface Visit {
  cid: string;
  node: MSTNode;
}

async function walk(
  nodes: NodeStore,
  root: string,
  enters: (cid: string) => boolean,
  next: (node: MSTNode) => string[] = children,
) {
  const visits: Visit[] = [];
  const queue = [root];
  for (const cid of queue) {
    if (!enters(cid)) continue;
    const node = await nodes.get(cid);
    visits.push({ cid, node });
    queue.push(...next(node));
  }
  return visits;
}

function around(nodes: NodeStore, root: string, path: string): Promise<Visit[]> {
  return walk(
    nodes,
    root,
    () => true,
    (node) => beside(node, path),
  );
}

function children({ subtrees }: Pick<MSTNode, 'subtrees'>): string[] {
  return subtrees.flatMap((link) => link?.$link ?? []);
}

/** The subtree where `path` would be or, if the node holds it, the two that its removal would merge. */
function beside(node: MSTNode, path: string): string[] {
  const at = node.lowerBound(path);
  return children({ subtrees: node.subtrees.slice(at, at + (node.keys[at] === path ? 2 : 1)) });
}

function blocksOf(visits: readonly Visit[]): Promise<Block[]> {
  return Promise.all(visits.map(async ({ cid, node }) => ({ cid, bytes: await node.serialize() })));
}
