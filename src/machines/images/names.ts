export const IMAGE_NAMES = ['base', 'node', 'full'] as const;

export type ImageName = (typeof IMAGE_NAMES)[number];
