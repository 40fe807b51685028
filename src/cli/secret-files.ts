import { MAX_BUNDLE_BYTES } from '../kinds/secret-bundle.ts';
import { badInput } from './failure.ts';
import { readBytes } from './input.ts';

/** Reads PATH=FILE pairs. Its errors never quote a FILE, in case the secret itself was typed there. */
export function readSecretFiles(pairs: string[]): Record<string, Buffer> {
  const files: Record<string, Buffer> = {};
  if (pairs.filter((pair) => pair.endsWith('=-')).length > 1)
    throw badInput('only one secret can come from stdin', 'Give the others as files.');
  for (const pair of pairs) {
    const [, path, file] = /^(\/[^=]+)=(.+)$/s.exec(pair) ?? [];
    if (!path || !file) {
      throw badInput(
        'a secret is not written as PATH=FILE',
        'Give an absolute path in the guest and a file here, such as /root/token=./token.',
      );
    }
    if (path in files) throw badInput(`the secrets name ${path} twice`, 'Give each path once.');
    files[path] = readBytes(file, MAX_BUNDLE_BYTES, `the file for ${path}`);
  }
  return files;
}
