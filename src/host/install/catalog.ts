const SERVERS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'] as const;
const KUBERNETES = [...SERVERS, 'kubelet', 'kubectl'] as const;
const CONTAINERD = ['containerd', 'ctr', 'containerd-shim-runc-v2'] as const;

export const CNI_PLUGINS = ['ptp', 'host-local', 'loopback'] as const;
export const CONTROL_PLANE_PROGRAMS = ['etcd', ...SERVERS] as const;
/** Those that a node's image cannot have from Debian. */
export const NODE_AGENTS = ['kubelet', 'kube-proxy', 'coredns'] as const;
export const NODE_PROGRAMS = [...NODE_AGENTS, ...CONTAINERD, 'runc', ...CNI_PLUGINS] as const;
export const PROGRAMS = [...CONTROL_PLANE_PROGRAMS, ...NODE_PROGRAMS, 'kubectl', 'etcdctl', 'deno'] as const;

export type Program = (typeof PROGRAMS)[number];

/** A file of a maker's release: a `.tar.gz`, `.tgz` or `.zip` that holds programs, or else the one `program`. */
export interface Download {
  url: string;
  checksums: string;
  program?: Program;
}

/** Programs that are installed together, and where they can be had. */
export interface Bundle {
  /** Also its folder in the cache, so a new name makes everyone install afresh. */
  name: string;
  programs: readonly Program[];
  conda?: string[];
  debian?: string;
  release(arch: 'amd64' | 'arm64'): Download[];
}

const github = (repo: string, version: string) => `https://github.com/${repo}/releases/download/v${version}`;

function kubernetesDownload(program: Program, arch: string): Download {
  const url = `https://dl.k8s.io/release/v1.34.3/bin/linux/${arch}/${program}`;
  return { url, checksums: `${url}.sha256`, program };
}

const kubernetes: Bundle = {
  name: 'kubernetes-1.34',
  programs: KUBERNETES,
  conda: ['kubernetes-server=1.34', 'kubernetes-node=1.34', 'kubernetes-client=1.34'],
  release: (arch) => KUBERNETES.map((program) => kubernetesDownload(program, arch)),
};

const kubeProxy: Bundle = {
  name: 'kube-proxy-1.34',
  programs: ['kube-proxy'],
  conda: ['kubernetes-node=1.34'],
  release: (arch) => [kubernetesDownload('kube-proxy', arch)],
};

const coredns: Bundle = {
  name: 'coredns',
  programs: ['coredns'],
  conda: ['coredns>=1.8.4'],
  release(arch) {
    const url = `${github('coredns/coredns', '1.12.4')}/coredns_1.12.4_linux_${arch}.tgz`;
    return [{ url, checksums: `${url}.sha256` }];
  },
};

const etcd: Bundle = {
  name: 'etcd',
  programs: ['etcd', 'etcdctl'],
  conda: ['etcd>=3.4,<3.6'],
  release(arch) {
    const base = github('etcd-io/etcd', '3.5.24');
    return [{ url: `${base}/etcd-v3.5.24-linux-${arch}.tar.gz`, checksums: `${base}/SHA256SUMS` }];
  },
};

const containerd: Bundle = {
  name: 'containerd',
  programs: CONTAINERD,
  debian: 'containerd',
  release(arch) {
    const url = `${github('containerd/containerd', '1.7.28')}/containerd-static-1.7.28-linux-${arch}.tar.gz`;
    return [{ url, checksums: `${url}.sha256sum` }];
  },
};

const runc: Bundle = {
  name: 'runc',
  programs: ['runc'],
  debian: 'runc',
  release(arch) {
    const base = github('opencontainers/runc', '1.3.3');
    return [{ url: `${base}/runc.${arch}`, checksums: `${base}/runc.sha256sum`, program: 'runc' }];
  },
};

const cni: Bundle = {
  name: 'cni-plugins-ptp',
  programs: CNI_PLUGINS,
  debian: 'containernetworking-plugins',
  release(arch) {
    const url = `${github('containernetworking/plugins', '1.8.0')}/cni-plugins-linux-${arch}-v1.8.0.tgz`;
    return [{ url, checksums: `${url}.sha256` }];
  },
};

const deno: Bundle = {
  name: 'deno-2',
  programs: ['deno'],
  conda: ['deno>=2.5,<3'],
  release(arch) {
    const target = `${arch === 'amd64' ? 'x86_64' : 'aarch64'}-unknown-linux-gnu`;
    const url = `${github('denoland/deno', '2.6.3')}/deno-${target}.zip`;
    return [{ url, checksums: `${url}.sha256sum` }];
  },
};

export function bundleOf(program: Program): Bundle {
  const others = [etcd, kubeProxy, coredns, containerd, runc, cni, deno];
  return others.find(({ programs }) => programs.includes(program)) ?? kubernetes;
}

export function isCniPlugin(program: Program): boolean {
  return cni.programs.includes(program);
}

/** The variable that names a program's path, such as `TENDER_KUBE_APISERVER` or `TENDER_CNI_PTP`. */
export function settingOf(program: Program): string {
  return `TENDER_${isCniPlugin(program) ? 'CNI_' : ''}${program.toUpperCase().replaceAll('-', '_')}`;
}
