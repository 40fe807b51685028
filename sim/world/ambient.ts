import { Random } from './random.ts';
import { EPOCH, Scheduler } from './scheduler.ts';

/** Where time and chance come from for code that is handed neither. Modules that are loading get these fixed ones. */
export const ambient = { scheduler: new Scheduler(), random: new Random(0) };

export const realSetImmediate = setImmediate;

function timer(callback, ms, ...args) {
  const handle = {
    cancel: ambient.scheduler.after(ms, () => callback(...args)),
    ref: () => handle,
    unref: () => handle,
  };
  return handle;
}

globalThis.setTimeout = timer;
globalThis.setImmediate = (callback, ...args) => timer(callback, 0, ...args);
globalThis.clearTimeout = globalThis.clearImmediate = (handle) => handle?.cancel?.();
globalThis.performance = { now: () => ambient.scheduler.now - EPOCH };
Date.now = () => ambient.scheduler.now;
Math.random = () => ambient.random.fraction();
AbortSignal.timeout = (ms) => {
  const controller = new AbortController();
  timer(() => controller.abort(new DOMException('The operation timed out', 'TimeoutError')), ms);
  return controller.signal;
};
