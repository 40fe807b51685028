import { existsSync, mkdirSync, watch } from 'node:fs';
import { dirname } from 'node:path';
import { NODE_BIN } from '../../node-protocol.ts';
import { podNetwork } from './network.ts';
import { keepRunning, writePrivate } from './programs.ts';
import { SANDBOX_IMAGE } from './sandbox-image.ts';

export const CONTAINERD_SOCKET = '/run/containerd/containerd.sock';

/** Probing for these takes time, and can load modules into the kernel. */
const UNUSED_SNAPSHOTTERS = ['aufs', 'btrfs', 'devmapper', 'zfs'];

const CONFIG = `version = 2
disabled_plugins = ${JSON.stringify(UNUSED_SNAPSHOTTERS.map((name) => `io.containerd.snapshotter.v1.${name}`))}

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${SANDBOX_IMAGE}"
# Lowering a score needs a capability that a host in a container may lack.
restrict_oom_score_adj = true
# A profile would be loaded for the whole kernel.
disable_apparmor = true
cni.bin_dir = "${NODE_BIN}"
`;

/** Resolves once containerd takes connections. A client that came sooner would wait a second to try again. */
export function startContainerd(slot: number): Promise<void> {
  writePrivate('/etc/cni/net.d/10-pods.conflist', JSON.stringify(podNetwork(slot)));
  const config = writePrivate('/etc/containerd/config.toml', CONFIG);
  mkdirSync(dirname(CONTAINERD_SOCKET), { recursive: true });
  return new Promise((resolve) => {
    const watcher = watch(dirname(CONTAINERD_SOCKET), () => {
      if (!existsSync(CONTAINERD_SOCKET)) return;
      watcher.close();
      resolve();
    });
    void keepRunning('containerd', ['--config', config]);
  });
}
