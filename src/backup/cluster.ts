// The backup of one cluster: its spec, its etcd and the images that it preloads. It holds no key, so the cluster
// that is made from it has new ones, and no certificate that a node or a user ever had opens that.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { parseJson } from '../atproto/json.ts';
import { saveSnapshot, SNAPSHOT } from '../clusters/plane/snapshot.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { Cluster } from '../kinds/cluster.ts';
import { readArchive, writeArchive } from './archive.ts';
import { linkOrCopy, newDraft } from './drafts.ts';
import { badArchive, CLUSTER_FILE, type Manifest, quoted } from './manifest.ts';

const IMAGE = /^images\/[0-9a-f]{64}\.tar$/;
const imagesOf = ({ spec }: Cluster) => spec.preload.map(({ sha256 }) => `images/${sha256}.tar`);

export async function backUpCluster(
  home: Home,
  cluster: Cluster,
  open: () => Writable,
  signal: AbortSignal,
): Promise<Manifest> {
  const { name, uid } = cluster.metadata;
  const draft = newDraft(home);
  try {
    await saveSnapshot(join(home.path('clusters'), uid), join(draft, SNAPSHOT), signal).catch(
      (error: unknown) => {
        signal.throwIfAborted();
        throw noSnapshot(name, messageOf(error));
      },
    );
    if (!existsSync(join(draft, SNAPSHOT))) throw noSnapshot(name, 'this home has none');
    mkdirSync(join(draft, 'images'));
    const images = [...new Set(imagesOf(cluster))].filter((path) => linkOrCopy(home.dir, draft, path));
    const { namespace, resourceVersion, generation, creationTimestamp } = cluster.metadata;
    const metadata = { name, namespace, uid, resourceVersion, generation, creationTimestamp };
    writeFileSync(join(draft, CLUSTER_FILE), JSON.stringify({ ...cluster, metadata, status: undefined }));
    return await writeArchive(draft, [CLUSTER_FILE, SNAPSHOT, ...images], Date.now(), open(), signal);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

export interface UnpackedCluster {
  /** A draft in the home, which has the snapshot. The caller hands it to a new cluster, or removes it. */
  dir: string;
  cluster: Cluster;
  /** The archives that it preloads. */
  images: { name: string; file: string }[];
  takenAt: string;
}

export async function unpackCluster(
  home: Home,
  input: Readable,
  signal: AbortSignal,
): Promise<UnpackedCluster> {
  home.prepare();
  const dir = newDraft(home);
  try {
    const { takenAt } = await readArchive(input, dir, expectCluster, signal);
    const cluster = Cluster.schema.safeParse(parseJson(readFileSync(join(dir, CLUSTER_FILE), 'utf8'))).data;
    if (!cluster) throw badArchive(`its ${CLUSTER_FILE} is damaged, or from a newer Tender`);
    const images = cluster.spec.preload
      .map(({ name, sha256 }) => ({ name, file: join(dir, 'images', `${sha256}.tar`) }))
      .filter(({ file }) => existsSync(file));
    return { dir, cluster, images, takenAt };
  } catch (error) {
    rmSync(dir, { recursive: true, force: true });
    throw error;
  }
}

function expectCluster(paths: string[]): void {
  if (!paths.includes(CLUSTER_FILE))
    throw new TenderError('InvalidInput', 'that is not the backup of one cluster', {
      next: "For a whole home's, use: tender restore FILE",
    });
  const strange = paths.find((path) => path !== CLUSTER_FILE && path !== SNAPSHOT && !IMAGE.test(path));
  if (strange !== undefined) throw badArchive(`it lists ${quoted(strange)}, which no backup holds`);
  if (!paths.includes(SNAPSHOT)) throw badArchive('it holds no data');
}

function noSnapshot(name: string, why: string): TenderError {
  return new TenderError('NoSnapshot', `cannot copy the data of the cluster "${name}": ${why}`, {
    next: 'Try again on its host, once "tender cluster list" shows it ready or stopped.',
  });
}
