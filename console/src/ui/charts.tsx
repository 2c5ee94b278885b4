import type { JSX } from "preact";
import { api } from "../api/calls";
import type { Point } from "../api/types";
import { useKept } from "../hooks/use_kept";
import { usePoll } from "../hooks/use_poll";
import { bytes, duration, rate } from "../model/format";
import { Chart, type Sample } from "./chart";

interface Props {
  /** Of a source or a sink. Empty for the whole. */
  name: string;
  now: Omit<Point, "time">;
  showsHeld: boolean;
}

const SPANS = [
  { label: "5 min", seconds: 300 },
  { label: "15 min", seconds: 900 },
  { label: "1 hour", seconds: 3600 },
];

export function Charts({ name, now, showsHeld }: Props): JSX.Element {
  const [span, setSpan] = useKept("chart span", 900);
  const series = usePoll((signal) => api.series(name, signal), { key: name, everyMs: 2000 }).value;
  const points = series?.points ?? [];
  const since = (points.at(-1)?.time ?? 0) - span;

  function measure(field: keyof Props["now"]): { samples: Sample[]; current: number | null; stepSeconds: number } {
    const samples = points.flatMap(({ time, [field]: value }) =>
      time < since || value === null ? [] : [{ time, value }],
    );
    return { samples, current: now[field], stepSeconds: series?.step_seconds ?? 1 };
  }

  return (
    <div class="charts">
      <fieldset class="segments" aria-label="Time shown">
        {SPANS.map(({ label, seconds }) => (
          <button key={seconds} type="button" aria-pressed={seconds === span} onClick={() => setSpan(seconds)}>
            {label}
          </button>
        ))}
      </fieldset>
      <Chart
        title={name ? "Rows" : "Rows captured"}
        {...measure("rate")}
        leastTop={10}
        roundUp={toRoundNumber}
        format={rate}
      />
      <Chart
        title={name ? "Lag" : "Worst lag"}
        {...measure("lag_seconds")}
        leastTop={0.1}
        roundUp={toRoundNumber}
        format={duration}
      />
      {showsHeld && (
        <Chart
          title={name ? "Held at the source" : "Held at the sources"}
          {...measure("wal_held_bytes")}
          leastTop={2 ** 20}
          roundUp={toPowerOfTwo}
          format={bytes}
        />
      )}
    </div>
  );
}

function toRoundNumber(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.5, 2, 3, 4, 6, 8].find((factor) => factor * power >= value) ?? 10);
}

function toPowerOfTwo(value: number): number {
  return 2 ** Math.ceil(Math.log2(value));
}
