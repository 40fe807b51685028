import { Readable } from 'node:stream';
import { hasReason, messageOf } from '../../../host/errors.ts';
import { imageTarget } from '../../node-protocol.ts';
import type { Link } from './link.ts';
import { run } from './programs.ts';
import { buildSandboxImage } from './sandbox-image.ts';

/** Imports the sandbox image and the cluster's archives, once `containerd` has resolved. */
export async function importImages(link: Link, containerd: Promise<void>): Promise<void> {
  await Promise.all([
    Promise.all([buildSandboxImage(), containerd]).then(([image]) => importArchive(Readable.from([image]))),
    containerd.then(() => importPreloaded(link)),
  ]);
}

/** An archive that the link cut short is fetched again. A bad one is passed over, as other pods can run without it. */
async function importPreloaded(link: Link): Promise<void> {
  for (let index = 0; ;) {
    const mux = await link.up();
    try {
      await importArchive(await mux.open(imageTarget(index)));
    } catch (error) {
      if (hasReason(error, 'Refused')) return;
      if (mux.isClosed) continue;
      console.error(`cannot import archive ${index + 1}: ${messageOf(error)}`);
    }
    index++;
  }
}

function importArchive(archive: Readable): Promise<void> {
  return run('ctr', ['--namespace', 'k8s.io', 'images', 'import', '-'], archive);
}
