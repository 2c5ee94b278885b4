import type { JSX } from "preact";
import { useLive } from "../hooks/use_live";
import { bytes, counted } from "../model/format";
import { type FlowNode, type Kind, merged, needsAttention } from "../model/nodes";
import { Charts } from "../ui/charts";
import { Empty } from "../ui/empty";
import { Copies } from "./copies";
import { Graph } from "./graph";
import { Problems } from "./problems";

export function OverviewPage(): JSX.Element {
  const { status, nodes } = useLive();
  if (nodes.length === 0) {
    return (
      <Empty icon="source" title="No pipelines yet">
        Describe a source and its sinks in a file, and run <code>tailrace apply FILE</code>. They will appear here as
        they start.
      </Empty>
    );
  }

  const wholes = merged(nodes);
  const ofKind = (kind: Kind): FlowNode[] => wholes.filter((node) => node.kind === kind);
  const sources = ofKind("source");
  const held = sources.flatMap((source) => source.heldBytes ?? []);
  const facts = [
    counted(sources.length, "source"),
    ...(status.views.length ? [counted(status.views.length, "view")] : []),
    counted(ofKind("sink").length, "sink"),
    counted(sum(sources.map((source) => source.tables.length)), "table"),
    `${bytes(status.disk_bytes)} of log`,
  ];
  const now = {
    rate: sum(sources.map((source) => source.rate)),
    lag_seconds: Math.max(...wholes.map((node) => node.lag)),
    wal_held_bytes: held.length ? sum(held) : null,
  };
  return (
    <>
      <header class="page-heading">
        <div>
          <h1 class={`headline ${wholes[0]?.tone}`}>{headline(wholes)}</h1>
          <p class="muted">{facts.join(" · ")}</p>
        </div>
      </header>
      <Charts name="" now={now} showsHeld />
      <Problems nodes={wholes} />
      <Copies sources={sources} />
      <Graph nodes={nodes} />
    </>
  );
}

function headline(nodes: FlowNode[]): string {
  const troubled = nodes.filter(needsAttention);
  if (troubled.length > 1) return `${troubled.length} of ${nodes.length} need attention`;
  if (troubled[0]) return `${troubled[0].name} needs attention`;
  if (nodes.some((node) => node.state === "copying")) return "Copying tables";
  if (nodes.some((node) => node.state === "waiting")) return "Filling views";
  return nodes.some((node) => node.state === "starting") ? "Starting" : "Everything is streaming";
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
