/** Strokes on a grid of 16. */
const PATHS = {
  machine: 'M2.5 3h11v4h-11zM2.5 9h11v4h-11zM5 5h.01M5 11h.01',
  infra: 'M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3',
  cluster: 'M8 1.8l5.4 3.1v6.2L8 14.2l-5.4-3.1V4.9zM8 8v6.2M8 8l5.4-3.1M8 8L2.6 4.9',
  selling: 'M2.5 2.5h5l6 6-5 5-6-6zM5.5 5.5h.01',
  key: 'M7.6 8.4L13.5 2.5M11.5 4.5l2 2M8.5 10.5a3 3 0 11-6 0 3 3 0 016 0z',
  account: 'M10.5 5a2.5 2.5 0 11-5 0 2.5 2.5 0 015 0zM3 13.5c.5-2.3 2.4-3.5 5-3.5s4.5 1.2 5 3.5',
  file: 'M3.5 2h6l3 3v9h-9zM9.5 2v3h3M6 8.5h4M6 11h4',
  terminal: 'M3 4.5L6.5 8 3 11.5M8.5 12H13',
  plus: 'M8 3v10M3 8h10',
  check: 'M3 8.5l3.2 3.2L13 4.5',
  close: 'M4 4l8 8M12 4l-8 8',
  copy: 'M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3',
  search: 'M11.5 7a4.5 4.5 0 11-9 0 4.5 4.5 0 019 0zM10.3 10.3l3.2 3.2',
  alert: 'M14 8A6 6 0 112 8a6 6 0 0112 0zM8 5v3.5M8 11h.01',
  info: 'M14 8A6 6 0 112 8a6 6 0 0112 0zM8 7.5V11M8 5h.01',
  download: 'M8 2.5v8M4.5 7L8 10.5 11.5 7M3 13.5h10',
  external: 'M6.5 3.5h-4v10h10v-4M9.5 2.5h4v4M13.5 2.5l-6 6',
  left: 'M10 3.5L5.5 8l4.5 4.5',
  right: 'M6 3.5L10.5 8 6 12.5',
  shield: 'M8 1.8l5 1.9v4c0 3-2 5.2-5 6.5-3-1.3-5-3.5-5-6.5v-4zM5.8 8l1.6 1.6 2.9-3.1',
  theme: 'M14 8A6 6 0 112 8a6 6 0 0112 0zM8 2v12M8 5.5h5.4M8 8h6M8 10.5h5.4',
  menu: 'M2.5 4h11M2.5 8h11M2.5 12h11',
};
export type IconName = keyof typeof PATHS;

/** Decoration only: the words beside it carry the meaning. */
export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
