import { shortHash } from '../../host/hash.ts';
import {
  bundleOf,
  isCniPlugin,
  NODE_AGENTS,
  NODE_PROGRAMS,
  type Program,
} from '../../host/install/catalog.ts';
import { MiB } from '../../kinds/quantity.ts';
import { NODE_BIN } from '../node-protocol.ts';
import type { ImageName } from './names.ts';
import { BUILD } from './script.ts';

export interface Recipe {
  packages: string[];
  /** Programs of the host's, which `customize` finds in `$WORK/programs`. */
  programs: Program[];
  /** Shell commands, run in the new root's folder once its packages are installed. */
  customize: string;
  /** The most disk space that a build takes at any moment. */
  needsBytes: number;
}

const BASE = [
  'busybox-static',
  'ca-certificates',
  'curl',
  'e2fsprogs',
  'git',
  'iproute2',
  'kmod',
  'nodejs',
  'openssh-server',
  'procps',
  'rsync',
  'socat',
];

const FROM_DEBIAN = NODE_PROGRAMS.filter((program) => !NODE_AGENTS.some((agent) => agent === program)).map(
  (program) => `/usr/${isCniPlugin(program) ? 'lib/cni' : program === 'runc' ? 'sbin' : 'bin'}/${program}`,
);

const NODE = `
for program in ${NODE_AGENTS.join(' ')}; do
  install -D "$WORK/programs/$program" ".${NODE_BIN}/$program"
  chroot "$ROOT" "${NODE_BIN}/$program" --version
done
for program in ${FROM_DEBIAN.join(' ')}; do
  test -x ".$program"
  ln -s "$program" .${NODE_BIN}/
done
`;

/** The agent runs sshd, the network and cloud-init's stages itself. Timers would wake in every clone. */
const FULL = `
cat > etc/cloud/cloud.cfg.d/90_tender.cfg <<EOF
datasource_list: [ NoCloud, None ]
network: { config: disabled }
EOF
rm -f etc/cloud/cloud.cfg.d/90_dpkg.cfg
touch etc/cloud/cloud-init.disabled
rm -f etc/systemd/system/sshd.service etc/systemd/system/*.wants/ssh.service
for unit in apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer e2scrub_all.timer \\
  e2scrub_reap.service systemd-networkd-wait-online.service; do
  rm -f etc/systemd/system/*.wants/$unit
  ln -s /dev/null etc/systemd/system/$unit
done
echo LANG=C.UTF-8 > etc/default/locale
echo 'locale: C.UTF-8' >> etc/cloud/cloud.cfg.d/90_tender.cfg
`;

export const RECIPES: Record<ImageName, Recipe> = {
  base: { packages: BASE, programs: [], customize: '', needsBytes: 1200 * MiB },
  node: {
    packages: [...BASE, 'containerd', 'containernetworking-plugins', 'nftables', 'runc'],
    programs: [...NODE_AGENTS],
    customize: NODE,
    needsBytes: 2000 * MiB,
  },
  full: {
    packages: [...BASE, 'cloud-init', 'dbus', 'jq', 'locales', 'sudo', 'systemd', 'systemd-sysv', 'udev'],
    programs: [],
    customize: FULL,
    needsBytes: 1500 * MiB,
  },
};

/** Changes with whatever Tender would build differently. Newer packages on the mirror do not change it. */
export function recipeHash(name: ImageName): string {
  const { packages, programs, customize } = RECIPES[name];
  const bundles = programs.map((program) => bundleOf(program).name);
  return shortHash(JSON.stringify([BUILD, packages, bundles, customize]), 16);
}
