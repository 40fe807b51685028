import { isDid, isHandle, isNsid, isRecordKey, isTid } from '@atcute/lexicons/syntax';
import * as z from '../host/zod.ts';

const format = (isValid: (text: string) => boolean, name: string) =>
  z.string().refine(isValid, `not ${name}`);

export const Did = format(isDid, 'a DID');
export const Handle = format(isHandle, 'a handle').toLowerCase();
export const Nsid = format(isNsid, 'an NSID');
export const RecordKey = format(isRecordKey, 'a record key');
export const Tid = format(isTid, 'a TID');

/** Passes the object on untouched, since a copy that lost a key would have another CID. */
export const RecordValue = z.custom<Record<string, unknown>>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'not an object',
);

/** The `limit` parameter of a listing. */
export const pageSize = (usual: number, most: number): z.ZodType<number> =>
  z.coerce.number().int().min(1).max(most).default(usual);
