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
  namespace: string | null;
  rank: number | null;
}

interface Kernel {
  kernel_id: string;
  name: string;
  /** Ranges have neither of these. */
  short_name?: string;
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
  /** Only ranges have this. */
  self_ns?: number | null;
  range: string | null;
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
  namespace: string | null;
  rank: number | null;
  host: string | null;
  pid: number | null;
  program: string | null;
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

type Times = { from: string | null; to: string | null };

type StepPart =
  | "compute_ns"
  | "exposed_communication_ns"
  | "exposed_copy_ns"
  | "idle_ns"
  | "idle_input_ns"
  | "idle_sync_ns"
  | "idle_launch_ns"
  | "idle_startup_ns"
  | "idle_unexplained_ns";

/** A row of `series`, or a single step. With a count of 0, it has only its running time. */
interface Point extends Place, Record<StepPart, number> {
  start: string;
  class: string | null;
  running_ns: number;
  count: number;
  avg_ns: number;
  p50_ns: number;
  p99_ns: number;
  max_ns: number;
}

interface Launch extends Kernel, Place {
  start: string;
  pid: number | null;
  duration_ns: number;
  stream: number | null;
  thread: number | null;
  grid: number[] | null;
  block: number[] | null;
  registers: number | null;
  shared_bytes: number | null;
  occupancy: number | null;
  bytes: number | null;
  correlation: number | null;
  graph: number | null;
  self_ns: number | null;
  metrics: Record<string, number>;
}

/** Its start counts from that of the answer. The last two are null for records that were not read. */
type Slice = [
  start_ns: number,
  duration_ns: number,
  count: number,
  busy_ns: number | null,
  label: number | null,
];

interface SliceLabel {
  kernel_id: string | null;
  short_name: string | null;
  kind: string | null;
  class: string | null;
  cause: string | null;
  detail: string | null;
  range: string | null;
}

interface Lane extends Place {
  process: number;
  pid: number | null;
  device: number | null;
  lane: "steps" | "stream" | "idle" | "ranges" | "calls";
  stream: number | null;
  thread: number | null;
  depth: number | null;
  slices: Slice[];
}

interface Finding {
  finding: string;
  lost_ns: number | null;
  lost_percent: number | null;
  title: string;
  evidence: string;
  advice: string | null;
  command: string | null;
  rank: number | null;
  time: string | null;
  kernel_id: string | null;
}

/** It has a finding only if that was asked for. */
interface Job extends Times, Partial<Finding> {
  job: string | null;
  namespace: string | null;
  host: string | null;
  pid: number | null;
  program: string | null;
  user: string | null;
  hosts: number | null;
  gpus: number | null;
  ranks: number | null;
  gpu_ns: number | null;
  busy_percent: number | null;
  idle_ns: number | null;
  step_ns: number | null;
  state: string;
  reason: string | null;
  /** These filters select just this job. */
  select: Record<string, string>;
}

interface StepChange {
  time: string;
  before_ns: number;
  after_ns: number;
  ratio: number;
  cause: string;
  rank: number | null;
  reason: string;
}

interface IdleCause {
  cause: string;
  idle_ns: number;
  per_step_ns: number | null;
  percent: number;
  range: string | null;
  advice: string | null;
}

interface Collective {
  communicator: string | null;
  operation: string;
  ranks: number | null;
  count: number;
  bytes: number | null;
  transfer_ns: number | null;
  wait_ns: number | null;
  total_ns: number | null;
  bus_bytes_per_second: number | null;
  reason: string | null;
}

interface Answers {
  query: Answer<Group>;
  trace: Answer<Launch>;
  series: Answer<Point> & { summary: Times & { interval_ns: number } };
  steps: Answer<Point & { steps: number; pid: number | null }>;
  timeline: Answer<Lane> & { summary: Times & { labels: SliceLabel[] } };
  jobs: Answer<Job> & { summary: { jobs: number; gpu_ns: number | null; idle_ns: number | null } };
  explain: Answer<Finding> & {
    summary: { description: string | null; verdict: string; gpu_name: string | null };
  };
  hang: Answer<{ job: string | null; namespace: string | null; suspect: boolean | null }>;
  changes: Answer<StepChange>;
  idle: Answer<IdleCause>;
  collectives: Answer<Collective> & { summary: { verdict: string | null } };
  overview: Answer<Busy>;
  stragglers: Answer<Straggler>;
  status: Answer<Source> & {
    daemon?: {
      version: string;
      database: string;
      write_error: string | null;
      max_disk_bytes: number | null;
    };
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
}

interface Bin extends Span {
  rows: Point[];
  /** Records were lost, or there are none and nothing says that the GPUs were idle. */
  missing: boolean;
}

interface Series {
  step: number;
  bins: Bin[];
  ofSteps: boolean;
  /** Each bin is one step, and has its own length. */
  single?: boolean;
}

type Box = { left: number; top: number; width: number; height: number };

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
  chartArea: Box;
  scales: { y: { getPixelForValue(value: number): number } };
  destroy(): void;
}
