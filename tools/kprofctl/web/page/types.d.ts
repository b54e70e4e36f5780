// The API's JSON, as far as the page reads it, and the part of Chart.js that it uses.

type Pair = [key: string, value: string];
/** Microseconds since the Unix epoch, which a double holds exactly. `until` is not part of it. */
type Span = { from: number; until: number };

/** A time in which one source's records are missing. `to` is null while it lasts. */
interface Gap {
  from: string | null;
  to: string | null;
  state: "paused" | "silent" | "stood down" | "partial";
  reason: string | null;
  host: string | null;
  pid: number | null;
  job: string | null;
  rank: number | null;
}

interface Caveat {
  code: string | null;
  count: number | null;
  from: string | null;
  to: string | null;
  text: string;
}

interface Coverage {
  from: string | null;
  to: string | null;
  sources: number;
  incomplete: number;
  dropped: number;
  invalid: number;
  warnings: string[];
  caveats: Caveat[];
  /** Both are null if the daemon is too old to list gaps. */
  gaps: Gap[] | null;
  gaps_left_out: number | null;
  /** The intervals with losses. It is null unless a current daemon answered by time. */
  loss_series: { from: string; to: string }[] | null;
  /** These are there only if the fleet has answered. */
  nodes?: number;
  late_nodes?: string[];
  missing_nodes?: string[];
  unsent?: number;
}

interface Answer<Row> {
  rows: Row[];
  coverage: Coverage;
}

interface Gpu {
  gpu: number | null;
  gpu_uuid: string | null;
  gpu_name: string | null;
}

interface Place extends Gpu {
  host: string | null;
  job: string | null;
  rank: number | null;
}

interface Kernel {
  kernel_id: string;
  name: string;
  short_name: string;
  class: string | null;
}

/** A row of `query`. Of the keys, it has those that `by` names. */
interface Group extends Kernel, Place {
  count: number;
  total_ns: number;
  percent: number | null;
  min_ns: number;
  avg_ns: number;
  max_ns: number;
  p50_ns: number;
  p99_ns: number;
  minute: string | null;
  hour: string | null;
  grid: number[] | null;
  block: number[] | null;
  registers: number | null;
  shared_bytes: number | null;
  histogram: { from_ns: number; to_ns: number; count: number }[];
}

interface Busy extends Place {
  wall_ns: number;
  busy_ns: number;
  compute_ns: number;
  exposed_communication_ns: number;
  exposed_copy_ns: number;
}

interface Source {
  job: string | null;
  rank: number | null;
  host: string | null;
  state: string;
  gpus: Gpu[];
  dropped: number;
  first: string | null;
  last: string | null;
  labels: Record<string, string>;
}

interface Straggler extends Place {
  slowdown: number | null;
  kernel_ratio: number | null;
  gap_ratio: number | null;
  wait_ratio: number | null;
  flagged: boolean;
  reason: string | null;
}

interface Change extends Kernel {
  status: string;
  reason: string;
  calls_status: string | null;
  change_ns: number;
  ratio: number | null;
  calls_ratio: number | null;
  base_avg_ns: number | null;
  new_avg_ns: number | null;
  matched_by: string | null;
}

interface Answers {
  query: Answer<Group>;
  trace: Answer<object>;
  overview: Answer<Busy>;
  stragglers: Answer<Straggler>;
  status: Answer<Source> & {
    daemon?: { version: string; database: string; write_error: string | null };
  };
  diff: Answer<Change> & {
    summary: {
      change_ns: number;
      change_percent: number | null;
      slowdown_percent: number | null;
      length_ratio: number | null;
      verdict: string[];
    };
  };
}

interface Column<Row> {
  key: string;
  heading: string;
  /** What it is sorted by. A column in which all are null is left out. */
  value(row: Row): number | string | null;
  show?(row: Row): Node | string;
  /** A class of style.css. Columns other than "text" and "name" hold figures. */
  style?: string;
  /** Its cells are filled in later, so it cannot be sorted by. */
  late?: boolean;
}

interface Bin extends Span {
  rows: Group[];
  /** Records were lost, or there are none and nothing says that the GPUs were idle. */
  missing: boolean;
}

interface Series {
  step: number;
  bins: Bin[];
}

interface Tooltip {
  dataIndex: number;
  raw: number;
  dataset: { label: string };
}

declare class Chart {
  constructor(canvas: HTMLCanvasElement, configuration: object);
  static defaults: { color: string; borderColor: string; font: { family: string; size: number } };
  static instances: Record<string, Chart>;
  canvas: HTMLCanvasElement;
  ctx: CanvasRenderingContext2D;
  chartArea: { left: number; top: number; width: number; height: number };
  destroy(): void;
}
