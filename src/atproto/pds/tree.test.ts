import { MemoryBlockStore, NodeStore, NodeWrangler } from '@atcute/mst';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { recordCid } from '../records.ts';
import { editTree } from './tree.ts';

const nothing = () => undefined;
const edit = fc.record({
  path: fc.nat(60).map((n) => `com.example.note/${n}`),
  cid: fc.constantFrom(null, recordCid(1), recordCid(2)),
});
const commits = fc.array(fc.uniqueArray(edit, { selector: ({ path }) => path }), {
  maxLength: 25,
  size: 'max',
});

test('after any history, the stored nodes are just those of the tree, and each proof undoes its commit', () =>
  fc.assert(
    fc.asyncProperty(commits, async (history) => {
      const stored = new Map();
      const records = new Map();
      let root = null;
      for (const wanted of [[], ...history]) {
        const edits = wanted.filter(({ path, cid }) => cid !== (records.get(path) ?? null));
        const tree = await editTree((cid) => stored.get(cid), root, edits);
        for (const cid of tree.dropped) stored.delete(cid);
        for (const { cid, bytes } of tree.added) stored.set(cid, bytes);

        const proof = new Map(tree.proof.map(({ cid, bytes }) => [cid, bytes]));
        const undo = edits.map(({ path }) => ({ path, cid: records.get(path) ?? null }));
        const wrangler = new NodeWrangler(new NodeStore(new MemoryBlockStore(proof)));
        let undone = tree.root;
        for (const { path, cid } of undo) {
          undone = await (cid
            ? wrangler.putRecord(undone, path, { $link: cid })
            : wrangler.deleteRecord(undone, path));
        }
        expect(undone).toBe(root ?? tree.root);

        for (const { path, cid } of edits) records.set(path, cid);
        root = tree.root;
      }
      const present = [...records].map(([path, cid]) => ({ path, cid })).filter(({ cid }) => cid);
      const afresh = await editTree(nothing, null, present);
      expect(root).toBe(afresh.root);
      expect(new Set(stored.keys())).toEqual(new Set(afresh.added.map(({ cid }) => cid)));
    }),
    { numRuns: 40 },
  ));
