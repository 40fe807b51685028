// The shell's part of a build. It runs as root, real or pretended, with these variables:
// WORK (a folder that goes afterwards), OUT, MODE, PACKAGES, MIRROR and CUSTOMIZE.

export const DEBIAN_MIRROR = 'http://deb.debian.org/debian';
export const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';
export const SUITE = 'bookworm';
/** Starts a line of output that names the next step. */
export const STEP = 'Step: ';

const MODULES = 'virtio_mmio virtio_blk virtio_net virtio_console virtio-rng vmw_vsock_virtio_transport';

const FEATURES =
  'none,sparse_super,large_file,filetype,resize_inode,dir_index,ext_attr,extent,huge_file,flex_bg,metadata_csum,dir_nlink,extra_isize';

/** The kernel's package is unpacked, not installed, since it depends on initramfs-tools. */
const KERNEL = String.raw`
echo '${STEP}unpacking the kernel'
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
mkdir "$ROOT/tmp/kernel"
cd "$ROOT/tmp/kernel"
package=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: //p')
version=$(echo "$package" | sed s/^linux-image-//)
apt-get download -o APT::Sandbox::User=root "$package" lz4
for archive in *.deb; do dpkg-deb -x "$archive" .; done
mkdir -p "$ROOT/usr/lib/modules"
mv "lib/modules/$version" "$ROOT/usr/lib/modules/"
chroot "$ROOT" depmod "$version"

# The boot protocol's header says where vmlinux is. Its last four bytes are its size.
number() { od -An -tu"$2" -j"$1" -N"$2" "boot/vmlinuz-$version"; }
start=$((($(number 497 1) + 1) * 512 + $(number 584 4)))
tail -c +$((start + 1)) "boot/vmlinuz-$version" | head -c $(($(number 588 4) - 4)) > vmlinux.lz4
chroot "$ROOT" /tmp/kernel/usr/bin/lz4 -dc < vmlinux.lz4 > "$OUT/kernel"

mkdir "$OUT/parts" "$OUT/parts/modules"
cp "$ROOT/bin/busybox" "$OUT/parts/"
chroot "$ROOT" modprobe --set-version "$version" --show-depends --all ${MODULES} > modules
awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", ++count, $2 }' modules | while read -r place file; do
  cp "$ROOT$file" "$OUT/parts/modules/$place-$(basename "$file")"
done
`;

const TIDY = String.raw`
rm -f etc/ssh/ssh_host_* etc/hostname etc/resolv.conf etc/dpkg/dpkg.cfg.d/99mmdebstrap etc/apt/apt.conf.d/99mmdebstrap
rm -rf var/cache/debconf/*-old var/lib/dpkg/*-old usr/share/locale/*/ usr/share/info/*
find usr/share/doc usr/share/man ! -type d ! -name copyright ! -xtype d -delete
find dev -mindepth 1 -delete
printf '127.0.0.1 localhost\n::1 localhost\n' > etc/hosts
# A guest may not be able to reach the builder's mirror, and need not know of it.
sources ${DEBIAN_MIRROR} > etc/apt/sources.list
# fakechroot writes the root's own path into absolute links.
find . -type l -printf '%p\n%l\n' | while read -r link && read -r target; do
  case $target in "$ROOT"/*) ln -sfn "/$(printf %s "$target" | tail -c +$(($(printf %s "$ROOT" | wc -c) + 2)))" "$link" ;; esac
done
`;

/** A group of 128 MiB gets the usual 8192 inodes, which take 2 MiB, and so does each that a guest adds. */
const DISK = String.raw`
echo '${STEP}writing the disk'
mib=$(find . -printf '%i %y %s\n' | awk '
  !seen[$1]++ { blocks += $2 == "f" ? int(($3 + 4095) / 4096) : $2 == "d" || $3 >= 60 }
  END { print int(blocks / 256 * 128 / 126) + 12 }')
truncate -s "$mib"M "$OUT/disk"
MKE2FS_CONFIG=/dev/null mke2fs -q -F -T default -O ${FEATURES} -b 4096 -I 256 -m 0 -L root \
  -N $(((mib + 127) / 128 * 8192)) -E resize=$((1 << 28)),root_owner=0:0 -d . "$OUT/disk"
`;

export const BUILD = String.raw`
set -eu
umask 022
export ROOT="$WORK/root"
sources() { printf 'deb %s %s main\n' "$1" ${SUITE} "$1" ${SUITE}-updates "$1-security" ${SUITE}-security; }
cat > "$WORK/kernel.sh" <<'END'
${KERNEL}
END
sources "$MIRROR" | mmdebstrap --verbose $MODE --variant=minbase --architectures=amd64 --format=directory \
  --keyring=${KEYRING} --skip=check/signed-by --include="$PACKAGES" --dpkgopt=force-unsafe-io \
  --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr --customize-hook='sh -eu "$WORK/kernel.sh"' ${SUITE} "$ROOT" -
cd "$ROOT"
eval "$CUSTOMIZE"
${TIDY}
${DISK}
`;
