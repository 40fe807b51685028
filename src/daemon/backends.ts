import type { Runtime } from '../control/runtime.ts';
import type { Home } from '../host/home.ts';
import { DenoSandbox, FirecrackerVM, NamespaceVM, QemuVM } from '../kinds/machine.ts';
import { Backend } from '../machines/backend.ts';
import { denoDriver } from '../machines/deno/driver.ts';
import { firecrackerDriver } from '../machines/firecracker/driver.ts';
import { namespaceDriver } from '../machines/namespace/driver.ts';
import { qemuDriver } from '../machines/qemu/driver.ts';
import type { Vault } from '../vault/vault.ts';

/** Every backend that Tender has. Each needs a folder to itself, since its sweep ends whatever there it does not know. */
export function openBackends(runtime: Runtime, vault: Vault, home: Home): Backend[] {
  return [
    new Backend(
      runtime,
      vault,
      'firecracker',
      FirecrackerVM,
      firecrackerDriver({ dir: home.path('firecracker') }),
    ),
    new Backend(runtime, vault, 'qemu', QemuVM, qemuDriver({ dir: home.path('qemu') })),
    new Backend(runtime, vault, 'namespace', NamespaceVM, namespaceDriver({ dir: home.path('machines') })),
    new Backend(runtime, vault, 'deno', DenoSandbox, denoDriver({ dir: home.path('sandboxes') })),
  ];
}
