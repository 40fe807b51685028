import type { BuildOptions, InputOptions, OutputOptions } from 'rolldown';

export const common: InputOptions;
export function program(name: string, input: string, output?: OutputOptions): BuildOptions;
