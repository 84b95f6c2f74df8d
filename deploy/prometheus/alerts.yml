# Every replica exports the same series, so each rule takes the maximum over replicas.
groups:
  - name: fogsieve
    rules:
      - alert: FogsieveServerDown
        expr: absent(up{job="fogsieve"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server answers Prometheus. Nodes queue their rounds until one does.

      - alert: FogsieveNodeSilent
        expr: time() - max by (node) (fogsieve_node_last_seen_timestamp_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has been silent for {{ $value | humanizeDuration }}.

      - alert: FogsieveOutboxOld
        expr: max by (node) (fogsieve_outbox_age_seconds) > 60 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has had a parcel waiting for {{ $value | humanizeDuration }}.

      - alert: FogsieveOutboxNearlyFull
        expr: max by (node) (fogsieve_outbox_fill_ratio) > 0.8
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Node {{ $labels.node }} is {{ $value | humanizePercentage }} full, and refuses uploads at 100%.

      - alert: FogsieveTrainingFailed
        expr: max(fogsieve_training_failed) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Training fails, so nothing new is learned. `fogsieve status` shows the error.

      - alert: FogsieveNodeOnStaleHead
        # Not <, since a rollback lowers the fleet's version.
        expr: >
          max by (node) (fogsieve_node_head_version) != on () group_left max(fogsieve_head_version)
          and on (node) max by (node) (fogsieve_node_online) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is online and still predicts with head {{ $value }}.

      - alert: FogsieveOldClassesWorse
        expr: max by (node) (fogsieve_node_regressed) == 1
        labels: {severity: warning}
        annotations:
          summary: The new head made old classes clearly worse at node {{ $labels.node }}.

      - alert: FogsieveFleetWarning
        expr: max(fogsieve_warnings) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The server has something to tell you. `fogsieve status` and its page say what.

      - alert: FogsieveCameraOffline
        # Longer than two of an idle node's reports, so that a camera's restart does not fire it.
        expr: max by (node) (fogsieve_cameras_offline) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has cameras offline ({{ $value }}). `fogsieve camera list` there says why.

      - alert: FogsieveCameraUntrusted
        expr: >
          max by (node) (fogsieve_cameras_moved + fogsieve_cameras_frozen
          + fogsieve_cameras_covered + fogsieve_cameras_silent) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has cameras that are moved, frozen, covered or silent ({{ $value }}). `fogsieve camera list` there says which.

      - alert: FogsieveCamerasOverloaded
        expr: max by (node) (fogsieve_cameras_overloaded) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is too busy for its cameras, and may miss short changes.

      - alert: FogsieveOutletStuck
        expr: max by (node) (fogsieve_outlets_stuck) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Node {{ $labels.node }} cannot deliver its events or messages. `fogsieve status` there says why.

      - alert: FogsieveEventsSetAside
        expr: max by (node) (fogsieve_outlets_set_aside) > 0
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has set aside events or messages that were refused ({{ $value }}). `fogsieve status` there says which.

      - alert: FogsieveSceneDrift
        # Of at least 20 answers: one still region gives 120 an hour.
        expr: >
          max by (node) (increase(fogsieve_region_unknown_answers_total[1h]))
          / (max by (node) (increase(fogsieve_region_answers_total[1h])) >= 20) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: At node {{ $labels.node }}, {{ $value | humanizePercentage }} of answers are unknown. Teach it what its cameras show now.
