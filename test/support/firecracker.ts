// Programs that pose as `firecracker` and `jailer`, for hosts that cannot run the real ones.
import { readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'yaml';
import { shellWords } from '../../src/host/shell.ts';
import { FirecrackerMonitor } from '../../src/machines/firecracker/monitor.ts';
import { kernelArguments } from '../../src/machines/qemu/arguments.ts';
import { vmDriver } from '../../src/machines/vm/driver.ts';
import { hasInterop, interopDir } from './interop.ts';

export const apiDescription = () =>
  hasInterop ? parse(readFileSync(join(interopDir, 'firecracker-api.yaml'), 'utf8')) : undefined;

/** The driver as it is, but for asking the CPU whether it has KVM. `env` is for a driver in another process. */
export function standInDriver({ dir, env = {}, probeDeadline = 120_000 }) {
  Object.assign(process.env, env);
  return vmDriver(dir, new FirecrackerMonitor({ obstacle: () => undefined, probeDeadline }));
}

/** The jail that the real one makes, and in it what a Node needs. It takes no flag that it would not honour. */
const jailerScript = (version) => `#!/bin/sh
set -eu
if [ "$1" = --version ]; then printf 'Jailer v${version}\\n\\n'; exit; fi
if [ "$1" != apart ]; then exec unshare --mount "$0" apart "$@"; fi
shift
fail() { echo "jailer: $1" >&2; exit 1; }
while [ $# -gt 0 ]; do
  case $1 in
    --id) id=$2 ;; --exec-file) file=$(realpath "$2") ;; --uid) uid=$2 ;; --gid) gid=$2 ;;
    --chroot-base-dir) base=$(realpath -e "$2") ;;
    *) fail "unexpected $1" ;;
  esac
  shift 2
done
echo "$id" | grep -Eqx '[A-Za-z0-9-]{1,64}' || fail 'invalid id'
name=$(basename "$file")
mkdir -p "$base/$name/$id/root"
cd "$base/$name/$id/root"
cp "$file" .
mkdir -p dev/net run proc
mknod -m 600 dev/net/tun c 10 200
mknod -m 666 dev/null c 1 3
chmod 700 . dev dev/net run
chown "$uid:$gid" . dev dev/net dev/net/tun run
mount -n -t proc proc proc
for folder in /usr /bin /lib /lib64 ${shellWords(dirname(dirname(process.execPath)))}; do
  if [ ! -e ".$folder" ]; then mkdir -p ".$folder"; mount -n --bind -o ro "$folder" ".$folder"; fi
done
exec env -i "$(command -v chroot)" --userspec="$uid:$gid" --groups="$gid" . "/$name" --id "$id"
`;

let bundle;

async function makeBundle() {
  const { build } = await import('rolldown');
  const input = join(import.meta.dirname, 'firecracker-stand-in.ts');
  const { output } = await build({ input, platform: 'node', write: false, output: { format: 'cjs' } });
  return { code: output[0].code, api: apiDescription() };
}

/**
 * Puts both in `folder`, and returns the path of the first. With `qemu`, the path of that program, the guest is real.
 * `faults` may have: `refuse` or `dieAt`, a request such as `PUT /vsock`; `hangs`, for the probe's kernel; `panics`,
 * for a guest's; and `unanswered`, how many of a clone's first connections go silent.
 */
export async function installStandIn(
  folder,
  { version = '1.16.1', jailerVersion = version, suffix = '', qemu = undefined, faults = {} } = {},
) {
  const { code, api } = await (bundle ??= makeBundle());
  const emulation = qemu && { qemu, kernelArguments: kernelArguments('tcg') };
  const settings = { version, api, emulation, faults, hostNetwork: readlinkSync('/proc/self/ns/net') };
  const program = join(folder, `firecracker${suffix}`);
  const source = `#!${process.execPath}\nconst SETTINGS = ${JSON.stringify(settings)};\n${code}`;
  writeFileSync(program, source, { mode: 0o755 });
  writeFileSync(join(folder, `jailer${suffix}`), jailerScript(jailerVersion), { mode: 0o755 });
  return program;
}
