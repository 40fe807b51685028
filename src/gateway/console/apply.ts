import { Hono } from 'hono';
import { readJson } from '../../apiserver/body.ts';
import { Allowance } from '../../host/allowance.ts';
import { MINUTE, SECOND } from '../../host/clock.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import type { Applied, Remark } from '../../kinds/console.ts';
import type { Resource } from '../../kinds/kind.ts';
import { type Fault, ManifestError } from '../../kinds/manifest-fault.ts';
import { type Manifest, parseManifests } from '../../manifests/read.ts';
import { type Rehearsal, rehearseAll } from '../../manifests/rehearse.ts';
import { type Store, unlessGone } from '../../store/store.ts';
import type { Premises } from '../context.ts';
import type { Admitted, Caller } from './caller.ts';
import { AS_USER } from './objects.ts';

/** So that a place reads `line:3`. */
const FILE = 'line';
const MAX_OBJECTS = 1000;
const MAX_REMARKS = 100;
/** Checking YAML holds up the whole daemon, and so every other member. */
const [MEMBER_BYTES, MEMBER_BYTES_A_MINUTE] = [128 * 2 ** 10, 2 ** 20];

const wish = z.strictObject({ yaml: z.string(), dryRun: z.boolean().default(false) });

export function applyRoutes({ runtime }: Premises) {
  const allowance = new Allowance(runtime.clock, MEMBER_BYTES_A_MINUTE, MINUTE);

  function ration(workspace: string, bytes: number): void {
    if (bytes > MEMBER_BYTES)
      throw new TenderError('RequestEntityTooLarge', 'that is over the limit of 128 KiB', {
        next: 'Apply it in parts.',
      });
    const wait = allowance.take(workspace, bytes);
    if (wait > 0) {
      throw new TenderError('TooManyRequests', 'that is over the limit of 1 MiB of YAML a minute', {
        next: `Try again in ${Math.ceil(wait / SECOND)} s.`,
      });
    }
  }

  return new Hono<Admitted>().post('/apply', async (c) => {
    const [{ caller }, body] = [c.var, await readJson(c, wish)];
    if (!caller.isOwner) ration(caller.workspace, Buffer.byteLength(body.yaml));
    return c.json(await apply(caller, body));
  });
}

async function apply(caller: Caller, { yaml, dryRun }: z.output<typeof wish>): Promise<Applied> {
  const { store } = caller;
  let warnings: Remark[] = [];
  try {
    const manifests = manifestsIn(yaml, caller);
    warnings = remarksOf(manifests.flatMap((each) => each.warnings));
    const rehearsed = await rehearseAll(
      {
        find: ({ kind, key }) => store.get(kind, key).catch(unlessForbidden),
        rehearse: (manifest) => write(store, manifest, true),
      },
      manifests,
    );
    const { stored, faults } = dryRun ? { stored: rehearsed, faults: [] } : await storeAll(store, rehearsed);
    const results = stored.map(({ manifest: { kind, key }, change }) => ({
      kind: kind.kind,
      name: key.name,
      change,
    }));
    return { results, warnings, faults: remarksOf(faults) };
  } catch (error) {
    if (!(error instanceof ManifestError)) throw error;
    return { results: [], warnings, faults: remarksOf(error.faults) };
  }
}

function manifestsIn(text: string, { workspace }: Caller): Manifest[] {
  const manifests = parseManifests([{ name: FILE, text }], { workspace, pinned: false });
  const faults: Fault[] = manifests
    .filter(({ key }) => key.namespace !== workspace)
    .map(({ place }) => ({
      place,
      field: 'metadata.namespace',
      message: `differs from this page's workspace, ${workspace}`,
      hint: 'Leave it out.',
    }));
  if (manifests.length === 0)
    faults.push({
      place: '',
      message: 'there is no object',
      hint: 'A manifest has apiVersion, kind, metadata and spec.',
    });
  if (manifests.length > MAX_OBJECTS)
    faults.push({
      place: '',
      message: `there are over ${MAX_OBJECTS} objects`,
      hint: 'Apply them in parts.',
    });
  if (faults.length > 0) throw new ManifestError(faults);
  return manifests;
}

/** The write is then refused too, and says why. */
function unlessForbidden(error: unknown): undefined {
  if (!hasReason(error, 'Forbidden')) throw error;
}

async function write(store: Store, { kind, body }: Manifest, dryRun: boolean): Promise<Resource> {
  try {
    return await store.apply(kind, body as Resource, { ...AS_USER, force: true, dryRun });
  } catch (error) {
    // What a member may not have is a fault of that manifest, with its line.
    if (!hasReason(error, 'Forbidden', 'OverQuota')) throw error;
    throw new TenderError('Invalid', error.message, { next: error.next });
  }
}

/** Objects that each fit a quota may not fit it together. What was made by then is deleted again. */
async function storeAll(
  store: Store,
  rehearsed: Rehearsal[],
): Promise<{ stored: Rehearsal[]; faults: Fault[] }> {
  const isNew = ({ change }: Rehearsal) => change === 'created';
  const stored: Rehearsal[] = [];
  // The new ones first, since only they can be taken back.
  for (const each of [...rehearsed.filter(isNew), ...rehearsed.filter((other) => !isNew(other))]) {
    try {
      stored.push({ ...each, result: await write(store, each.manifest, false) });
    } catch (error) {
      for (const { manifest, result } of stored.filter(isNew))
        await store.delete(manifest.kind, manifest.key, { uid: result.metadata.uid }).catch(unlessGone);
      if (!(error instanceof TenderError)) throw error;
      const fault = { place: each.manifest.place, message: error.message, hint: error.next };
      return { stored: stored.filter(({ change }) => change === 'configured'), faults: [fault] };
    }
  }
  return { stored: rehearsed, faults: [] };
}

function remarksOf(faults: Fault[]): Remark[] {
  return faults.slice(0, MAX_REMARKS).map(({ place, message, ...rest }) => ({
    line: Number(place.slice(FILE.length + 1)) || undefined,
    message: message.replace(` at ${FILE}:`, ' at line '),
    ...rest,
  }));
}
