import type { ComponentChildren, JSX } from "preact";
import type { Status } from "../api/types";
import { useLive } from "../hooks/use_live";
import { bytes, count, duration } from "../model/format";
import type { FlowNode } from "../model/nodes";
import { links } from "../model/route";

type Fact = [label: string, value: ComponentChildren];

export function Facts({ node }: { node: FlowNode }): JSX.Element {
  const { status } = useLive();
  return (
    <dl class="panel facts">
      {factsOf(node, status).map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function linkToInput(name: string, status: Status): string {
  if (status.views.some((view) => view.name === name)) return links.node({ kind: "view", name });
  return status.sources.some((source) => source.name === name)
    ? links.node({ kind: "source", name })
    : links.changes(name);
}

function factsOf(node: FlowNode, status: Status): Fact[] {
  const source = status.sources.find((each) => each.name === node.name);
  if (node.kind === "source" && source) {
    return [
      ["Position", source.position || "none yet"],
      ["Rows", count(source.rows)],
      ["Log on disk", bytes(source.disk_bytes)],
      ["Room at the source", source.wal_room_bytes === null ? "no known limit" : bytes(source.wal_room_bytes)],
    ];
  }
  const inputs = node.from.toSorted().map((name) => (
    <a key={name} href={linkToInput(name, status)}>
      {name}
    </a>
  ));
  if (node.view) {
    return [
      ["Fed by", inputs],
      [node.view.kind === "stream" ? "Events sent" : "Rows", count(node.view.rows)],
      ["Lag", duration(node.lag)],
      ["Size of state", bytes(node.view.state_bytes)],
      ["Late rows", count(node.view.late_rows)],
      ["Parked rows", count(node.view.parked_rows)],
    ];
  }
  const feeds = status.sinks.filter((sink) => sink.name === node.name);
  const total = (field: "rows" | "lag_entries" | "parked_changes"): string =>
    count(feeds.reduce((sum, feed) => sum + feed[field], 0));
  return [
    ["Fed by", inputs],
    ["Rows", total("rows")],
    ["Log entries to deliver", total("lag_entries")],
    ["Parked changes", total("parked_changes")],
  ];
}
