import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';

export const SANDBOX_IMAGE = 'localhost/sandbox:1';

const SLEEP = '/bin/sleep';

/** A docker archive of the image that holds a pod's namespaces open: the guest's own `sleep`, with its libraries. */
export async function buildSandboxImage(): Promise<Buffer> {
  const cwd = mkdtempSync('/tmp/sandbox-');
  const output = async (program: string, args: string[], env = process.env) =>
    (await promisify(execFile)(program, args, { cwd, env, encoding: 'buffer', maxBuffer: Infinity })).stdout;
  try {
    // This variable makes glibc's loader list them and exit.
    const listing = await output(SLEEP, ['0'], { LD_TRACE_LOADED_OBJECTS: '1' });
    const libraries = listing.toString().match(/\/\S+/g) ?? [];
    await output('tar', ['--dereference', '-cf', 'layer.tar', SLEEP, ...libraries]);
    const digest = createHash('sha256')
      .update(readFileSync(`${cwd}/layer.tar`))
      .digest('hex');
    const config = {
      architecture: process.arch === 'x64' ? 'amd64' : process.arch,
      os: 'linux',
      config: { Entrypoint: [SLEEP, '2147483647'], User: '65535:65535' },
      rootfs: { type: 'layers', diff_ids: [`sha256:${digest}`] },
    };
    const manifest = [{ Config: 'config.json', RepoTags: [SANDBOX_IMAGE], Layers: ['layer.tar'] }];
    writeFileSync(`${cwd}/config.json`, JSON.stringify(config));
    writeFileSync(`${cwd}/manifest.json`, JSON.stringify(manifest));
    return await output('tar', ['-c', 'manifest.json', 'config.json', 'layer.tar']);
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
