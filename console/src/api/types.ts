export interface Problem {
  message: string;
  remedy: string;
}

export interface Session {
  version: string;
  role: "admin" | "read";
}

export interface TableStatus {
  name: string;
  state: string;
  rows: number;
  expected_rows: number;
  copies_queued?: number;
}

export interface Activity {
  name: string;
  state: string;
  lag_seconds: number;
  error: Problem | null;
}

export interface EndpointStatus extends Activity {
  address: string;
  worker?: string;
  rows: number;
  rate: number;
  warnings: string[];
  remedies: string[];
  tables: TableStatus[];
}

export interface SourceStatus extends EndpointStatus {
  position: string;
  wal_held_bytes: number | null;
  wal_room_bytes: number | null;
  disk_bytes: number;
}

/** A sink has one of these for each source that feeds it. */
export interface SinkStatus extends EndpointStatus {
  source: string;
  lag_entries: number;
  parked_changes: number;
}

export interface ViewStatus extends Activity {
  kind: "table" | "stream";
  /** Sources, registered topics and views. */
  from: string[];
  rows: number;
  state_bytes: number;
  late_rows: number;
  parked_rows: number;
}

export interface ViewDefinition {
  sql: string;
  key: string[];
  on_error: "stop" | "park";
  grace: string;
  lookups: boolean;
}

export interface Operator {
  operator: string;
  depth: number;
  detail: string;
  rows: number;
  bytes: number;
  late_rows: number;
}

export interface FailingRow {
  row: string;
  reason: string;
}

export interface View {
  definition: ViewDefinition;
  operators: Operator[];
  failing_rows: FailingRow[];
}

export interface Status {
  disk_bytes: number;
  sources: SourceStatus[];
  views: ViewStatus[];
  sinks: SinkStatus[];
}

export interface Point {
  time: number;
  rate: number;
  lag_seconds: number;
  wal_held_bytes: number | null;
}

export interface Series {
  step_seconds: number;
  points: Point[];
}

export interface Difference {
  kind: string;
  key: Record<string, string>;
  columns: string[];
  copies: number;
}

export interface TableVerdict {
  name: string;
  outcome: string;
  source_rows: number;
  target_rows: number;
  differences: Difference[];
  has_more: boolean;
  notes: Problem[];
}

export interface Verdict {
  equal: boolean;
  sinks: { source: string; error: Problem | null; tables: TableVerdict[] }[];
}

export interface Verification {
  state: "running" | "done" | "failed";
  result: Verdict | null;
  error: Problem | null;
}

export interface Column {
  name: string;
  type: string;
}

export interface Topic {
  name: string;
  kind: "captured" | "registered";
  key: string[];
}

/** A column that is missing was not sent by the source, which is not the same as NULL. */
export type RowImage = Record<string, string | null>;

export interface Change {
  op: string;
  offset: number;
  time: string | null;
  txn: string | number | null;
  before: RowImage | null;
  after: RowImage | null;
}

export interface Changes {
  columns: Column[];
  key: string[];
  changes: Change[];
}

export interface RecentChanges extends Changes {
  older: string | null;
}

export interface RowHistory extends Changes {
  truncated: boolean;
  notes: string[];
}

export interface Answer {
  columns: Column[];
  rows: (string | null)[][];
  truncated: boolean;
  notes: string[];
}
