// A fenced network namespace, with slirp4netns as its way out. In the machine's folder:
//
//     network  makes the namespace, starts `uplink`, and becomes the machine's program
//     uplink   puts up the fence (`fence.nft`), only then starts slirp4netns, and keeps the fence up to date
//     online   there once that has worked      uplink.log  why it has not
import { mkdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { MINUTE } from '../../host/clock.ts';
import { shellWords } from '../../host/shell.ts';
import { untilClosed } from '../../host/streams.ts';
import { spareUid } from '../common/draw.ts';
import type { Folder } from '../common/folder.ts';
import type { MachineSpec } from '../driver.ts';
import { DENY_LATER, nftRules, UPLINK } from './nftables.ts';
import { fenceRules, GUEST_NETWORK, WIDEST_LAN } from './rules.ts';

export const TUN = '/dev/net/tun';

/** For the guest's /etc/resolv.conf. */
export const RESOLV_CONF = `nameserver ${GUEST_NETWORK.dns}\n`;

export const UPLINK_SOCKET = 'uplink.sock';

const MAX_SOCKETS = 4096;

/** Descriptors 3 to 6 are the driver's. */
const [READY, NET, USER] = [7, 8, 9];

export interface UplinkOptions {
  /** From `Folder.limit`. slirp4netns works for the guest, so it counts as part of it. */
  cgroupEntries: string[];
  /** Whether traffic from other interfaces, those of pods or a VM's tap, is forwarded and masqueraded. */
  forwards?: boolean;
  /**
   * The descriptor as which `Folder.spawn` hands over `UPLINK_SOCKET`. With it the program starts at once, and the
   * driver calls `awaitUplink`. Without it the program starts once the network is up, or never.
   */
  descriptor?: number;
}

/**
 * Returns what to put before the argv of `Folder.spawn`, with at most four sockets. That program then runs in a new,
 * fenced network namespace: as root if we are root, else as root of the user namespace that owns it. It therefore has
 * the power to take the fence down, and must keep that from the guest. Ask `canUplink` first.
 */
export function withUplink(folder: Folder, spec: MachineSpec, options: UplinkOptions): string[] {
  const uid = process.geteuid?.() === 0 ? spareUid(`uplink of ${spec.id}`) : undefined;
  folder.write('fence.nft', nftRules(fenceRules(spec.allow), options.forwards ?? false));
  folder.write('network', networkScript(uid, options));
  folder.write('uplink', uplinkScript(uid, options));
  return ['sh', 'network'];
}

/** Resolves once the network is up. Throws if it could not be fenced. */
export async function awaitUplink(folder: Folder): Promise<void> {
  // Nothing accepts on this socket. It is closed when the outcome is known.
  await untilClosed(folder.path(UPLINK_SOCKET), MINUTE);
  if (folder.read('online') === undefined)
    throw new Error(folder.complaint() ?? 'its network did not come up');
}

/** Even root gives the namespace to an ordinary user, since slirp4netns keeps the uid of the namespace's root. */
function networkScript(uid: number | undefined, { descriptor }: UplinkOptions): string {
  const holder = `${become(uid)} unshare --map-root-user --net sh -c 'echo $$; exec sleep 60 >&-'`;
  const outcome = `read -r answer <ready || :
  [ "$answer" = 1 ] || { echo 'its network could not be set up:'; cat uplink.log; exit 1; } >&2
  : >online`;
  return `set -e
holder=$(mkfifo ready; exec 3<&- 4<&- 5<&- 6<&-; ${holder} &)
[ "$holder" ]
exec ${NET}</proc/$holder/ns/net ${USER}</proc/$holder/ns/user
kill -KILL $holder
setpriv --pdeathsig=TERM sh uplink $$ >uplink.log 2>&1 ${READY}>ready 3<&- 4<&- 5<&- 6<&- &
uplink=$!
exec ${NET}<&- ${USER}<&-
{
  ${outcome}
}${descriptor === undefined ? '' : ` &\nexec ${descriptor}<&-`}
exec ${enter(uid, '$uplink')} "$@"
`;
}

function uplinkScript(uid: number | undefined, { cgroupEntries }: UplinkOptions): string {
  const inside = enter(uid, 'self');
  return `set -e
# Nothing outlives the machine's program, which may have ended before we asked to be told.
trap 'kill -KILL 0' TERM
[ $PPID = $1 ] || kill -KILL 0
# The guest decides how much slirp4netns has to say.
trap '' XFSZ
ulimit -f 16
${inside} nft -f fence.nft
# A tap that slirp4netns made would go with it, and each release would wait for that.
${inside} ip tuntap add ${UPLINK} mode tap
{
  ${cgroupEntries.map((entry) => `echo 0 >${shellWords(besideGuest(entry))}`).join('\n  ')}
  cd /
  # Each of the guest's connections takes a socket of the host. This fails only where the limit is lower already.
  ulimit -n ${MAX_SOCKETS} 2>/dev/null || :
  exec ${slirp(uid)} >/dev/null
} &
exec ${READY}>&-
# Each address or LAN that the host gains is refused too. If that fails we end, and slirp4netns with us.
setpriv --pdeathsig=KILL ip -4 -oneline monitor route | while read -r range second rest; do
  case "$range $second $rest " in
    'local '*) range=$second ;;
    [0-9]*' scope link '*) ;;
    *) continue ;;
  esac
  case $range in default | */[0-${WIDEST_LAN - 1}]) continue ;; esac
  case "$seen " in *" $range "*) continue ;; esac
  seen="$seen $range"
  ${inside} nft ${DENY_LATER.join(' "$range" ')} || { kill -KILL $$; exit; }
done &
wait $!
`;
}

function slirp(uid: number | undefined): string {
  // Where only root may open the device, this process gets a copy that nothing else can see.
  const ownTun = `mount -t tmpfs none /dev/net && mknod -m 666 ${TUN} c 10 200 && exec "$@"`;
  const isClosed = uid !== undefined && (statSync(TUN).mode & 0o006) !== 0o006;
  return [
    ...(isClosed ? [shellWords('unshare', '--mount', 'sh', '-c', ownTun, 'sh')] : []),
    `${become(uid) || 'setpriv'} --pdeathsig=KILL`,
    `nsenter --preserve-credentials --user=/proc/self/fd/${USER}`,
    `slirp4netns --configure --mtu=65520 --disable-host-loopback --enable-sandbox --enable-seccomp`,
    `--ready-fd=${READY} --netns-type=path /proc/self/fd/${NET} ${UPLINK}`,
  ].join(' ');
}

/** Enters the namespace, by the descriptors of a process. */
function enter(uid: number | undefined, pid: string): string {
  const user = uid === undefined ? ` --preserve-credentials --user=/proc/${pid}/fd/${USER}` : '';
  return `nsenter${user} --net=/proc/${pid}/fd/${NET}`;
}

function become(uid: number | undefined): string {
  return uid === undefined ? '' : `setpriv --reuid=${uid} --regid=${uid} --clear-groups`;
}

/** In cgroup v2 a node divides up its group, which it can only while no process is directly in it. */
function besideGuest(entry: string): string {
  if (basename(entry) !== 'cgroup.procs') return entry;
  const group = join(entry, '../../uplink');
  mkdirSync(group);
  return join(group, 'cgroup.procs');
}
