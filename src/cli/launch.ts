// The `tender` program. It runs the bundle of main.ts from bytecode that the build saved, since compiling that bundle
// takes half as long as Node does to start. Any other Node compiles as usual. The file names the one that it is for,
// because V8 cannot tell apart two Nodes that patch the same V8 differently.
import { existsSync, readFileSync } from 'node:fs';
import Module, { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Script } from 'node:vm';

/** The bundle requires these at its top. They are slow to load, and many commands never use them. */
const PUT_OFF = new Set(['node:child_process', 'node:crypto', 'node:http', 'node:net']);

const filename = join(__dirname, 'tender/main.cjs');

// The build uses these two exports to save the bytecode.
export const bytecodeFile = `${filename}.${process.version}-${process.arch}.bytecode`;
export const script = new Script(Module.wrap(readFileSync(filename, 'utf8')), {
  filename,
  cachedData: existsSync(bytecodeFile) ? readFileSync(bytecodeFile) : undefined,
});

const load = createRequire(filename);
const loadOnUse = (id: string): unknown =>
  PUT_OFF.has(id) ? new Proxy({}, { get: (_, name): unknown => load(id)[name] }) : load(id);

// Chunks that are loaded later require the bundle, and must not run it again.
const main = (load.cache[filename] = Object.assign(new Module(filename), { filename, loaded: true }));
const run = script.runInThisContext() as (...scope: unknown[]) => void;
run(main.exports, loadOnUse, main, filename, dirname(filename));
