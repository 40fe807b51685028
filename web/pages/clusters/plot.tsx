import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { History } from '../../../src/kinds/console.ts';
import { count } from '../words.ts';
import { countTicks, indexAt, linear, type Scale, type Span, steps, timeTicks } from './geometry.ts';

export type Sample = History['samples'][number];

interface Series {
  key: 'pending' | 'starting' | 'nodes';
  label: string;
  /** How high it is drawn. */
  height: (sample: Sample) => number;
}

const PENDING: Series = { key: 'pending', label: 'Pending pods', height: ({ pending }) => pending };
const STARTING: Series = {
  key: 'starting',
  label: 'Nodes starting',
  height: ({ nodes, starting }) => nodes + starting,
};
const NODES: Series = { key: 'nodes', label: 'Nodes', height: ({ nodes }) => nodes };

/** Each lane has its own scale, since a hundred pods would flatten three nodes. In pixels from the top. */
const LANES = [
  { title: 'Pods', series: [PENDING], top: 24, bottom: 96 },
  { title: 'Nodes', series: [STARTING, NODES], top: 138, bottom: 210 },
];
const [TOP, BOTTOM, HEIGHT, LEFT] = [24, 210, 234, 32];
const PIXELS_PER_TICK = 96;
const [MINUTE, DAY] = [60_000, 86_400_000];

const format = (options: Intl.DateTimeFormatOptions) =>
  new Intl.DateTimeFormat(undefined, { hourCycle: 'h23', ...options }).format;
const [secondText, minuteText] = [format({ timeStyle: 'medium' }), format({ timeStyle: 'short' })];
const dayText = format({ month: 'short', day: 'numeric' });

export function clockText(at: number): string {
  return dayText(at) === dayText(Date.now()) ? secondText(at) : `${dayText(at)} ${secondText(at)}`;
}

const wordsOf = ({ pending, nodes, starting }: Sample) =>
  `${count(pending, 'pending pod')}, ${count(nodes, 'node')}, ${starting} starting`;

/** The pointer or the arrow keys pick a time, and the legend shows the figures of that time. */
export function Plot({ samples, span }: { samples: Sample[]; span: Span }) {
  const frame = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  const [picked, setPicked] = useState<number>();
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 0));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);

  const across = { from: LEFT, to: Math.max(LEFT, width - 6) };
  const x = linear(span, across);
  const time = Math.min(span.to, Math.max(samples[0]?.at ?? 0, picked ?? span.to));
  const index = indexAt(samples, time);
  const sample = samples[index];
  if (!sample) return null;

  const most = (key: Series['key']) => Math.max(...samples.map((each) => each[key]));
  const summary = `Since ${clockText(samples[0]?.at ?? span.from)}, at most ${count(most('pending'), 'pending pod')} and ${count(most('nodes'), 'node')}.`;
  const point = ({ clientX }: PointerEvent) =>
    setPicked(linear(across, span)(clientX - (frame.current?.getBoundingClientRect().left ?? 0)));

  return (
    <figure class="plot" aria-label={summary}>
      <figcaption>
        {[PENDING, STARTING, NODES].map(({ key, label }) => (
          <span key={key} class={`plot-key series-${key}`}>
            {label} <strong>{sample[key]}</strong>
          </span>
        ))}
        <span class="plot-time">{picked === undefined ? 'Now' : clockText(time)}</span>
      </figcaption>
      <div
        ref={frame}
        class="plot-frame"
        onPointerDown={point}
        onPointerMove={point}
        // A finger leaves when it is lifted, and that is when it stops hiding the plot.
        onPointerLeave={({ pointerType }) => pointerType === 'touch' || setPicked(undefined)}
      >
        <input
          type="range"
          class="visually-hidden"
          aria-label="Step through the changes"
          aria-valuetext={`From ${clockText(sample.at)}: ${wordsOf(sample)}`}
          min={0}
          max={samples.length - 1}
          value={index}
          onInput={({ currentTarget }) => setPicked(samples[currentTarget.valueAsNumber]?.at)}
          onBlur={() => setPicked(undefined)}
        />
        <svg width="100%" height={HEIGHT} aria-hidden="true">
          <TimeAxis span={span} x={x} width={width} />
          {picked !== undefined && (
            <line class="plot-cursor" x1={x(time)} x2={x(time)} y1={TOP} y2={BOTTOM} />
          )}
          {LANES.map((lane) => (
            <Lane
              key={lane.title}
              {...lane}
              samples={samples}
              end={span.to}
              x={x}
              mark={{ ...sample, at: time }}
            />
          ))}
        </svg>
      </div>
    </figure>
  );
}

type LaneProps = (typeof LANES)[number] & { samples: Sample[]; end: number; x: Scale; mark: Sample };

function Lane({ title, series, top, bottom, samples, end, x, mark }: LaneProps) {
  const ticks = countTicks(Math.max(...series.flatMap(({ height }) => samples.map(height))));
  const y = linear({ from: 0, to: ticks.at(-1) ?? 1 }, { from: bottom, to: top });
  return (
    <>
      <text class="plot-title" x={LEFT} y={top - 9}>
        {title}
      </text>
      {ticks.map((tick) => (
        <g key={tick}>
          <line x1={LEFT} x2={x(end)} y1={y(tick)} y2={y(tick)} />
          <text x={LEFT - 8} y={y(tick) + 4} text-anchor="end">
            {tick.toLocaleString('en', { notation: 'compact' })}
          </text>
        </g>
      ))}
      {series.map(({ key, height }) => {
        const { line, area } = steps(
          samples.map((sample) => ({ at: sample.at, value: height(sample) })),
          end,
          x,
          y,
        );
        return (
          <g key={key} class={`series-${key}`}>
            <path class="plot-area" d={area} />
            <path class="plot-line" d={line} />
            <circle cx={x(mark.at)} cy={y(height(mark))} r={4} />
          </g>
        );
      })}
    </>
  );
}

function TimeAxis({ span, x, width }: { span: Span; x: Scale; width: number }) {
  const offset = -new Date(span.to).getTimezoneOffset() * MINUTE;
  const { times, step } = timeTicks(span, Math.max(4, Math.floor(width / PIXELS_PER_TICK)), offset);
  const text = (at: number) =>
    (step < MINUTE ? secondText : (at + offset) % DAY === 0 ? dayText : minuteText)(at);
  return (
    <>
      {times.map((at) => (
        <g key={at}>
          <line x1={x(at)} x2={x(at)} y1={BOTTOM} y2={BOTTOM + 5} />
          {x(at) < width - 26 && (
            <text x={x(at)} y={HEIGHT - 5} text-anchor="middle">
              {text(at)}
            </text>
          )}
        </g>
      ))}
    </>
  );
}
