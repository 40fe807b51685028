// Installs the outside programs that clusters need, and prints their paths: tsx scripts/programs.ts
import { ensureProgram, PROGRAMS } from '../src/host/install/ensure.ts';

for (const name of PROGRAMS) console.log(await ensureProgram(name, { onProgress: console.error }));
