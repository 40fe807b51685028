// Installs the outside programs and builds the VM images, and prints their paths: tsx scripts/programs.ts
import { ensureProgram, PROGRAMS } from '../src/host/install/ensure.ts';
import { ensureImage, IMAGE_NAMES } from '../src/machines/images/ensure.ts';

const waiter = { onProgress: console.error };
for (const name of PROGRAMS) console.log(await ensureProgram(name, waiter));
if (process.arch === 'x64')
  for (const name of IMAGE_NAMES) console.log((await ensureImage(name, waiter)).disk);
