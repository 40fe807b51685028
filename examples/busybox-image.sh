#!/bin/sh
# Makes an archive of the image docker.io/library/busybox:1.36.1 with no registry, for `cluster create --preload`.
# Usage: busybox-image.sh OUTPUT.tar
set -eu

output=${1:?usage: busybox-image.sh OUTPUT.tar}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

busybox=$(command -v busybox) || busybox=
if [ -z "$busybox" ] || ldd "$busybox" >/dev/null 2>&1; then
  (
    cd "$work"
    apt-get download -qq busybox-static 2>/dev/null || { apt-get update -qq && apt-get download -qq busybox-static; }
    dpkg-deb -x busybox-static_*.deb package
  ) >&2
  busybox=$(find "$work/package" -type f -path '*/bin/busybox')
fi

root=$work/root
mkdir -p "$root/bin" "$root/etc" "$root/root" "$root/tmp" "$work/image/blobs/sha256"
chmod 1777 "$root/tmp"
cp "$busybox" "$root/bin/busybox"
for applet in $("$busybox" --list); do
  [ -e "$root/bin/$applet" ] || ln "$root/bin/busybox" "$root/bin/$applet"
done
printf 'root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n' >"$root/etc/passwd"
printf 'root:x:0:\nnobody:x:65534:\n' >"$root/etc/group"

# Stores its input as a blob, and sets $digest and $descriptor.
store() {
  cat >"$work/blob"
  digest=$(sha256sum "$work/blob")
  digest=sha256:${digest%% *}
  descriptor="\"mediaType\":\"application/vnd.oci.image.$1\",\"digest\":\"$digest\",\"size\":$(wc -c <"$work/blob")"
  mv "$work/blob" "$work/image/blobs/sha256/${digest#sha256:}"
}

case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) architecture=$(uname -m) ;;
esac

tar -C "$root" --owner=0 --group=0 -cf "$work/layer" .
store layer.v1.tar <"$work/layer"
layer=$descriptor
store config.v1+json <<JSON
{"architecture":"$architecture","os":"linux","config":{"Cmd":["sh"],"Env":["PATH=/bin"]},
 "rootfs":{"type":"layers","diff_ids":["$digest"]}}
JSON
store manifest.v1+json <<JSON
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{$descriptor},"layers":[{$layer}]}
JSON
cat >"$work/image/index.json" <<JSON
{"schemaVersion":2,"manifests":[{$descriptor,
 "annotations":{"io.containerd.image.name":"docker.io/library/busybox:1.36.1"}}]}
JSON
echo '{"imageLayoutVersion":"1.0.0"}' >"$work/image/oci-layout"
tar -C "$work/image" -cf "$output" oci-layout index.json blobs
