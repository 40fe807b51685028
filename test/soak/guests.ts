import { join } from 'node:path';

/** The guests that have a folder on the seller's disk, each with the name of the contract that it was made for. */
export function guestsOn(seller) {
  const machines = join(seller.home, 'machines');
  return seller.list(machines).map((id) => {
    const read = (file) => seller.read(join(machines, id, file));
    const { pid, startTime } = JSON.parse(read('process.json') || '{}');
    return {
      contract: read('boot')?.match(/^ *echo '?([\w-]+)'? >\/proc\/sys\/kernel\/hostname/m)?.[1],
      pid,
      /** Differs for each boot. Undefined until the boot has finished, since one that is cut short may be repeated. */
      life:
        pid && read('booted') !== undefined && read('process.json')?.includes(`"pid":${pid},`)
          ? `${pid}@${startTime}`
          : undefined,
    };
  });
}
