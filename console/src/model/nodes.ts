import type {
  Activity,
  EndpointStatus,
  Problem,
  SinkStatus,
  SourceStatus,
  Status,
  TableStatus,
  ViewStatus,
} from "../api/types";
import { counted } from "./format";

export type Kind = "source" | "view" | "sink";
export type Tone = "bad" | "warn" | "idle" | "busy" | "good";

export interface Notice extends Problem {
  tone: Tone;
}

export interface NodeTable extends TableStatus {
  source: string;
  /** The view that it is, if any. */
  view?: string;
}

/** A source, a view, or a sink as fed by one of its sources. */
export interface FlowNode {
  kind: Kind;
  name: string;
  from: string[];
  address: string;
  /** In a cluster. */
  worker?: string | undefined;
  state: string;
  tone: Tone;
  lag: number;
  rate: number;
  notices: Notice[];
  tables: NodeTable[];
  heldBytes: number | null;
  view?: ViewStatus;
}

// The server has all views as the tables of one source, which is not shown.
const VIEWS_ADDRESS = "views:";
const VIEWS_SCHEMA = "public.";
export const topicOfView = (name: string): string => `views.${VIEWS_SCHEMA}${name}`;

const BEHIND_SECONDS = 10;
const WORST_FIRST: Tone[] = ["bad", "warn", "idle", "busy", "good"];
const TONE_OF_STATE: Record<string, Tone> = {
  failed: "bad",
  detached: "bad",
  retrying: "warn",
  behind: "warn",
  starting: "busy",
  copying: "busy",
  waiting: "busy",
  streaming: "good",
  consistent: "good",
};

export function toneOf(state: string): Tone {
  return TONE_OF_STATE[state] ?? "idle";
}

export function severity(tone: Tone): number {
  return WORST_FIRST.length - WORST_FIRST.indexOf(tone);
}

export function needsAttention(node: FlowNode): boolean {
  return severity(node.tone) >= severity("idle");
}

/** Lag counts only by its doublings past the threshold, so that rows do not swap places at every refresh. */
export function worstFirst(a: FlowNode, b: FlowNode): number {
  const doublings = (node: FlowNode): number => Math.ceil(Math.log2(Math.max(node.lag / BEHIND_SECONDS, 1)));
  return severity(b.tone) - severity(a.tone) || doublings(b) - doublings(a);
}

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name.localeCompare(b.name, "en", { numeric: true });
}

export function nodesOf(status: Status): FlowNode[] {
  const engine = status.sources.find((source) => source.address === VIEWS_ADDRESS);
  return [
    ...status.sources.filter((source) => source !== engine).map(sourceNode),
    ...status.views.map((view) => viewNode(view, engine)),
    ...status.sinks.map((sink) => (sink.source === engine?.name ? fedByViews(sinkNode(sink), status) : sinkNode(sink))),
  ];
}

/** One node for each name: a sink with several sources is as bad as its worst feed. */
export function merged(nodes: FlowNode[]): FlowNode[] {
  const wholes = new Map<string, FlowNode>();
  for (const node of nodes.toSorted((a, b) => worstFirst(a, b) || byName(a, b))) {
    const id = `${node.kind} ${node.name}`;
    const whole = wholes.get(id);
    wholes.set(id, whole ? joined(whole, node) : node);
  }
  return [...wholes.values()];
}

function joined(worst: FlowNode, other: FlowNode): FlowNode {
  const isNew = (notice: Notice): boolean => !worst.notices.some((known) => known.message === notice.message);
  return {
    ...worst,
    from: [...worst.from, ...other.from],
    lag: Math.max(worst.lag, other.lag),
    rate: worst.rate + other.rate,
    notices: [...worst.notices, ...other.notices.filter(isNew)],
    tables: [...worst.tables, ...other.tables],
  };
}

function sourceNode(source: SourceStatus): FlowNode {
  return { ...endpointNode("source", source, source.name, []), heldBytes: source.wal_held_bytes };
}

/** What is wrong with their source is wrong with every view. To wait for an input is no problem of its own. */
function viewNode(view: ViewStatus, engine?: SourceStatus): FlowNode {
  const error = engine?.error ?? (view.state === "waiting" ? null : view.error);
  const state = engine?.error ? engine.state : view.state;
  const parked: Problem = {
    message: `it goes on without ${counted(view.parked_rows, "failing row")}`,
    remedy: `Correct the rows, which its page and \`tailrace rejects ${view.name}\` list`,
  };
  const paused: Problem = { message: "all views are paused", remedy: "Run `tailrace resume views`" };
  const warnings = [
    ...(view.parked_rows ? [parked] : []),
    ...(engine?.state === "paused" ? [paused] : []),
    ...(engine ? warningsOf(engine) : []),
  ];
  return { ...activityNode("view", { ...view, state, error }, warnings), from: view.from, view };
}

function fedByViews(sink: FlowNode, status: Status): FlowNode {
  const tables = sink.tables.map((table) => ({ ...table, view: table.name.slice(VIEWS_SCHEMA.length) }));
  const taken = new Set(tables.map((table) => table.view));
  return { ...sink, tables, from: status.views.map((view) => view.name).filter((name) => taken.has(name)) };
}

function warningsOf(endpoint: EndpointStatus): Problem[] {
  return endpoint.warnings.map((message, index) => ({ message, remedy: endpoint.remedies[index] ?? "" }));
}

function sinkNode(sink: SinkStatus): FlowNode {
  const parked: Problem = {
    message: `${counted(sink.parked_changes, "change")} parked, because the target refused ${sink.parked_changes === 1 ? "it" : "them"}`,
    remedy: `\`tailrace rejects ${sink.name}\` says why, and with \`--retry\` tries again`,
  };
  const explained = sink.warnings.some((warning) => warning.includes("parked"));
  return {
    ...endpointNode("sink", sink, sink.source, sink.parked_changes && !explained ? [parked] : []),
    from: [sink.source],
  };
}

function endpointNode(kind: Kind, endpoint: EndpointStatus, source: string, more: Problem[]): FlowNode {
  return {
    ...activityNode(kind, endpoint, [...warningsOf(endpoint), ...more]),
    rate: endpoint.rate,
    address: endpoint.address,
    worker: endpoint.worker,
    tables: endpoint.tables.map((table) => ({ ...table, source })),
  };
}

function activityNode(kind: Kind, activity: Activity, warnings: Problem[]): FlowNode {
  const state = activity.state === "streaming" && activity.lag_seconds >= BEHIND_SECONDS ? "behind" : activity.state;
  const notices: Notice[] = warnings.map((warning) => ({ ...warning, tone: "warn" }));
  if (activity.error) notices.unshift({ ...activity.error, tone: state === "retrying" ? "warn" : "bad" });
  const tone = [toneOf(state), ...notices.map((notice) => notice.tone)].reduce((a, b) =>
    severity(b) > severity(a) ? b : a,
  );
  const { name, lag_seconds: lag } = activity;
  return { kind, name, from: [], address: "", state, tone, lag, rate: 0, notices, tables: [], heldBytes: null };
}
