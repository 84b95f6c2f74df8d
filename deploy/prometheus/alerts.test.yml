# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the server is down only when every replica is
    interval: 1m
    input_series:
      - {series: 'up{job="fogsieve", instance="a"}', values: 1x4 0x15}
      - {series: 'up{job="fogsieve", instance="b"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: FogsieveServerDown, eval_time: 11m, exp_alerts: []}
      - alertname: FogsieveServerDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No server answers Prometheus. Nodes queue their rounds until one does.

  - name: a silent node fires once for two replicas
    interval: 1m
    input_series:
      - {series: 'fogsieve_node_last_seen_timestamp_seconds{node="barn", instance="a"}', values: 60x30}
      - {series: 'fogsieve_node_last_seen_timestamp_seconds{node="barn", instance="b"}', values: 60x30}
      - {series: 'fogsieve_node_last_seen_timestamp_seconds{node="shop", instance="a"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: FogsieveNodeSilent, eval_time: 16m, exp_alerts: []}
      - alertname: FogsieveNodeSilent
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, node: barn}
            exp_annotations: {summary: Node barn has been silent for 20m 0s.}

  - name: an outbox that stays old or nearly full
    interval: 1m
    input_series:
      - {series: 'fogsieve_outbox_age_seconds{node="barn"}', values: 0+60x90}
      - {series: 'fogsieve_outbox_age_seconds{node="shop"}', values: 30x90}
      - {series: 'fogsieve_outbox_fill_ratio{node="barn"}', values: 0.5x9 0.9x20}
      - {series: 'fogsieve_outbox_fill_ratio{node="shop"}', values: 0.5x9 0.9x2 0.1x17}
    alert_rule_test:
      - {alertname: FogsieveOutboxOld, eval_time: 60m, exp_alerts: []}
      - alertname: FogsieveOutboxOld
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, node: barn}
            exp_annotations: {summary: Node barn has had a parcel waiting for 1h 10m 0s.}
      - {alertname: FogsieveOutboxNearlyFull, eval_time: 12m, exp_alerts: []}
      - alertname: FogsieveOutboxNearlyFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, node: barn}
            exp_annotations: {summary: "Node barn is 90% full, and refuses uploads at 100%."}

  - name: failed training fires until a run succeeds
    interval: 1m
    input_series:
      - {series: 'fogsieve_training_failed{instance="a"}', values: 0x4 1x4 0x4}
      - {series: 'fogsieve_training_failed{instance="b"}', values: 0x4 1x4 0x4}
    alert_rule_test:
      - {alertname: FogsieveTrainingFailed, eval_time: 4m, exp_alerts: []}
      - alertname: FogsieveTrainingFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Training fails, so nothing new is learned. `fogsieve status` shows the error.
      - {alertname: FogsieveTrainingFailed, eval_time: 11m, exp_alerts: []}

  - name: an online node that is behind, or that missed a rollback
    interval: 1m
    input_series:
      - {series: 'fogsieve_head_version{instance="a"}', values: 5x30}
      - {series: 'fogsieve_head_version{instance="b"}', values: 5x30}
      - {series: 'fogsieve_node_head_version{node="behind"}', values: 4x30}
      - {series: 'fogsieve_node_head_version{node="ahead"}', values: 6x30}
      - {series: 'fogsieve_node_head_version{node="slow"}', values: 4x9 5x20}
      - {series: 'fogsieve_node_head_version{node="away"}', values: 4x30}
      - {series: 'fogsieve_node_online{node="behind"}', values: 1x30}
      - {series: 'fogsieve_node_online{node="ahead"}', values: 1x30}
      - {series: 'fogsieve_node_online{node="slow"}', values: 1x30}
      - {series: 'fogsieve_node_online{node="away"}', values: 0x30}
    alert_rule_test:
      - {alertname: FogsieveNodeOnStaleHead, eval_time: 14m, exp_alerts: []}
      - alertname: FogsieveNodeOnStaleHead
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: behind}
            exp_annotations: {summary: Node behind is online and still predicts with head 4.}
          - exp_labels: {severity: warning, node: ahead}
            exp_annotations: {summary: Node ahead is online and still predicts with head 6.}

  - name: a head that hurts old classes
    interval: 1m
    input_series:
      - {series: 'fogsieve_node_regressed{node="barn"}', values: 0 1}
      - {series: 'fogsieve_node_regressed{node="shop"}', values: 0 0}
    alert_rule_test:
      - {alertname: FogsieveOldClassesWorse, eval_time: 0m, exp_alerts: []}
      - alertname: FogsieveOldClassesWorse
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, node: barn}
            exp_annotations: {summary: The new head made old classes clearly worse at node barn.}

  - name: a camera that stays offline, a node that stays overloaded, and the server's warnings
    interval: 1m
    input_series:
      - {series: 'fogsieve_cameras_offline{node="barn", pod="a"}', values: 0x4 2x20}
      - {series: 'fogsieve_cameras_offline{node="barn", pod="b"}', values: 0x4 2x20}
      - {series: 'fogsieve_cameras_offline{node="shop"}', values: 0x9 1x7 0x7}
      - {series: 'fogsieve_cameras_overloaded{node="shop"}', values: 1x25}
      - {series: 'fogsieve_cameras_moved{node="shop"}', values: 0x9 1x15}
      - {series: 'fogsieve_cameras_frozen{node="shop"}', values: 0x25}
      - {series: 'fogsieve_cameras_covered{node="shop"}', values: 0x1 1x2 0x21}
      - {series: 'fogsieve_cameras_silent{node="shop"}', values: 0x9 1x15}
      - {series: fogsieve_warnings, values: 0x4 3x20}
    alert_rule_test:
      - {alertname: FogsieveCameraUntrusted, eval_time: 8m, exp_alerts: []}
      - alertname: FogsieveCameraUntrusted
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, node: shop}
            exp_annotations:
              summary: Node shop has cameras that are moved, frozen, covered or silent (2). `fogsieve camera list` there says which.
      - alertname: FogsieveCameraOffline
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, node: barn}
            exp_annotations:
              summary: Node barn has cameras offline (2). `fogsieve camera list` there says why.
      - alertname: FogsieveCamerasOverloaded
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, node: shop}
            exp_annotations:
              summary: Node shop is too busy for its cameras, and may miss short changes.
      - {alertname: FogsieveFleetWarning, eval_time: 4m, exp_alerts: []}
      - alertname: FogsieveFleetWarning
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The server has something to tell you. `fogsieve status` and its page say what.

  - name: an outlet that stays stuck, not one whose broker restarts; and anything set aside
    interval: 1m
    input_series:
      - {series: 'fogsieve_outlets_stuck{node="barn"}', values: 0x2 1x15}
      - {series: 'fogsieve_outlets_stuck{node="shop"}', values: 0x7 1x2 0x7}
      - {series: 'fogsieve_outlets_set_aside{node="barn"}', values: 0x17}
      - {series: 'fogsieve_outlets_set_aside{node="shop"}', values: 0x7 3x4 0x4}
    alert_rule_test:
      - {alertname: FogsieveOutletStuck, eval_time: 6m, exp_alerts: []}
      - alertname: FogsieveOutletStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, node: barn}
            exp_annotations:
              summary: Node barn cannot deliver its events or messages. `fogsieve status` there says why.
      - alertname: FogsieveEventsSetAside
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: shop}
            exp_annotations:
              summary: Node shop has set aside events or messages that were refused (3). `fogsieve status` there says which.
      - {alertname: FogsieveEventsSetAside, eval_time: 15m, exp_alerts: []}

  - name: drift is many unknown answers, not a few, and not one of one
    interval: 10m
    input_series:
      - {series: 'fogsieve_region_answers_total{node="barn"}', values: 0+100x18}
      - {series: 'fogsieve_region_unknown_answers_total{node="barn"}', values: 0+50x18}
      - {series: 'fogsieve_region_answers_total{node="shop"}', values: 0+100x18}
      - {series: 'fogsieve_region_unknown_answers_total{node="shop"}', values: 0+5x18}
      - {series: 'fogsieve_region_answers_total{node="lane"}', values: 0+1x18}
      - {series: 'fogsieve_region_unknown_answers_total{node="lane"}', values: 0+1x18}
    alert_rule_test:
      - alertname: FogsieveSceneDrift
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning, node: barn}
            exp_annotations:
              summary: At node barn, 50% of answers are unknown. Teach it what its cameras show now.
