import type { JSX } from "preact";
import { api } from "../api/calls";
import { useKept } from "../hooks/use_kept";
import { useLive } from "../hooks/use_live";
import { type Kind, merged, topicOfView } from "../model/nodes";
import { links } from "../model/route";
import { Badge } from "../ui/badge";
import { Charts } from "../ui/charts";
import { Empty } from "../ui/empty";
import { Icon } from "../ui/icon";
import { NoticeBox } from "../ui/notice";
import { pauseAction, resumeAction, snapshotAction } from "./actions";
import { Facts } from "./facts";
import { Tables } from "./tables";
import { ActionButton, useActions } from "./use_actions";
import { VerificationPanel } from "./verification";
import { ViewDetails } from "./view_details";

export function NodePage({ kind, name }: { kind: Kind; name: string }): JSX.Element {
  const { nodes } = useLive();
  const actions = useActions();
  const [verification, setVerification] = useKept<string | null>(`verification of ${kind} ${name}`, null);
  const [node] = merged(nodes.filter((each) => each.kind === kind && each.name === name));
  if (!node) {
    return (
      <Empty icon="search" title={`There is no ${kind} named ${name}`}>
        It may have been dropped. <a href={links.overview}>See what is running.</a>
      </Empty>
    );
  }

  const verify = { label: "Verify", run: async () => setVerification((await api.verify(name)).id) };
  const isPaused = node.state === "paused";
  return (
    <>
      <header class="page-heading">
        <div>
          <h1>
            <a href={links.overview}>Overview</a> <span class="muted">/</span> {name}{" "}
            <Badge text={node.state} tone={node.tone} />
          </h1>
          <p class="muted">
            {kind} {node.address && <code>{node.address}</code>}
            {node.worker && ` on worker ${node.worker}`}
          </p>
        </div>
        <div class="tools">
          {actions.whyLocked && (
            <span class="muted locked">
              <Icon name="lock" /> {actions.whyLocked}
            </span>
          )}
          <ActionButton
            actions={actions}
            icon={isPaused ? "play" : "pause"}
            action={isPaused ? resumeAction(node) : pauseAction(node)}
          />
          {node.view ? (
            <a class="button" href={links.changes(topicOfView(name))}>
              Changes
            </a>
          ) : (
            <ActionButton actions={actions} icon="copy" action={snapshotAction(node)} />
          )}
          {kind === "sink" && <ActionButton actions={actions} icon="check" action={verify} />}
        </div>
      </header>
      {kind !== "view" && (
        <Charts
          name={name}
          now={{ rate: node.rate, lag_seconds: node.lag, wal_held_bytes: node.heldBytes }}
          showsHeld={kind === "source"}
        />
      )}
      {node.notices.map((notice) => (
        <NoticeBox key={notice.message} problem={notice} tone={notice.tone} />
      ))}
      {node.state === "waiting" && node.view?.error && <NoticeBox problem={node.view.error} tone="busy" />}
      {verification !== null && <VerificationPanel id={verification} sink={name} />}
      <Facts node={node} />
      {node.view ? <ViewDetails name={name} /> : <Tables node={node} actions={actions} />}
      {actions.overlay}
    </>
  );
}
