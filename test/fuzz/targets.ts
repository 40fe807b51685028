import { api } from './api.ts';
import { atproto } from './atproto.ts';
import { documents } from './documents.ts';
import { files } from './files.ts';
import { gateway } from './gateway.ts';
import type { Target } from './harness.ts';
import { wires } from './wires.ts';
import { words } from './words.ts';

export const TARGETS: Target[] = [words, documents, api, atproto, wires, gateway, files].flat();
