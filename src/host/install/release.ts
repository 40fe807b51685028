import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf, TenderError } from '../errors.ts';
import type { Bundle, Download } from './catalog.ts';
import type { Attempt, Source } from './source.ts';
import { unzip } from './zip.ts';

const ARCHES: Partial<Record<string, 'amd64' | 'arm64'>> = { x64: 'amd64', arm64: 'arm64' };

export function releaseSource(bundle: Bundle): Source | undefined {
  const arch = ARCHES[process.arch];
  if (process.platform !== 'linux' || !arch) return undefined;
  return {
    name: "its maker's release",
    async fetch(attempt) {
      for (const download of bundle.release(arch)) {
        const file = await save(download, attempt);
        if (download.program) continue;
        if (file.endsWith('.zip')) {
          await unzip(file, bundle.programs, attempt.work);
          continue;
        }
        const { extract } = await import('tar');
        // The archives of containerd and etcd have one folder around their programs.
        const wanted = (path: string) => bundle.programs.some((program) => program === basename(path));
        await extract({
          file,
          cwd: attempt.work,
          strict: true,
          preserveOwner: false,
          filter: (path, entry) => wanted(path) && 'type' in entry && entry.type === 'File',
          onReadEntry: (entry) => void (entry.path = basename(entry.path)),
        });
      }
      return [attempt.work];
    },
  };
}

async function save({ url, checksums, program }: Download, { work, signal, onProgress }: Attempt) {
  const name = basename(url);
  const expected = checksumOf(name, await (await get(checksums, signal)).text());
  if (!expected) throw new TenderError('BadChecksum', `${checksums} has no checksum for ${name}`);

  onProgress(`Downloading ${name}`);
  const file = join(work, program ?? name);
  const hash = createHash('sha256');
  const { body } = await get(url, signal);
  await pipeline(async function* () {
    for await (const chunk of body ?? []) {
      hash.update(chunk);
      yield chunk;
    }
  }, createWriteStream(file));
  if (hash.digest('hex') !== expected)
    throw new TenderError('BadChecksum', `${name} does not match its published checksum`);
  return file;
}

/** Reads a bare digest, or the output of sha256sum, which may be inside a PGP signature. */
function checksumOf(name: string, text: string): string | undefined {
  if (/^[\da-f]{64}$/.test(text.trim())) return text.trim();
  const lines = [...text.matchAll(/^([\da-f]{64}) [ *]?(\S+)/gm)];
  return lines.find(([, , file = '']) => basename(file) === name)?.[1];
}

async function get(original: string, signal: AbortSignal): Promise<Response> {
  const mirror = process.env.TENDER_RELEASE_MIRROR?.replace(/\/*$/, '/');
  const url = mirror && mirror !== '/' ? mirror + original.replace('https://', '') : original;
  const { host } = new URL(url);
  const response = await fetch(url, { signal }).catch((cause: Error) => {
    throw new TenderError('Unreachable', `cannot reach ${host}: ${messageOf(cause.cause ?? cause)}`, {
      cause,
    });
  });
  if (response.ok) return response;
  await response.body?.cancel();
  throw new TenderError('Unreachable', `${host} answered ${response.status} for ${basename(url)}`);
}
