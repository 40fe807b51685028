import { MAX_BYTES } from '../../kinds/yaml-documents.ts';
import { type Manifest, parseManifests, type ReadOptions } from '../../manifests/read.ts';
import { badInput } from '../failure.ts';
import { readText } from '../input.ts';
import { manifestFiles } from './files.ts';

/** Every object in these files and folders, or a ManifestError with all that is wrong. `-` is stdin. */
export function readManifests(paths: string[], options: ReadOptions): Manifest[] {
  const files = manifestFiles(paths).map((path) => ({
    name: path === '-' ? 'stdin' : path,
    text: readText(path, MAX_BYTES),
  }));
  const manifests = parseManifests(files, options);
  if (manifests.length > 0) return manifests;
  throw badInput(
    `there is no object in ${files.map(({ name }) => name).join(', ')}`,
    'A manifest has apiVersion, kind, metadata and spec.',
  );
}
