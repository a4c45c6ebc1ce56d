# For the server's metrics, scraped as the job "wheeltap".
groups:
  - name: wheeltap-plant
    rules:
      - alert: WheeltapAlarm
        expr: wheeltap_asset_condition{condition="alarm"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.asset }} has an open process or traffic incident"

      # An agent that is away raises one alert, not one for each of its assets.
      - alert: WheeltapAssetBlind
        expr: >-
          wheeltap_asset_condition{condition="blind"} == 1
          unless on (agent) wheeltap_agent_up == 0
          unless on (asset) wheeltap_asset_in_maintenance == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.asset }} is not being watched"

      - alert: WheeltapAssetImpaired
        expr: wheeltap_asset_condition{condition="impaired"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.asset }} is only partly watched; the console says why"

      - alert: WheeltapInputRejected
        expr: rate(wheeltap_asset_rejected_total[10m]) > 0.05 * rate(wheeltap_asset_scored_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a twentieth of the input of {{ $labels.asset }} cannot be used"

  - name: wheeltap-system
    rules:
      - alert: WheeltapServerDown
        expr: up{job="wheeltap"} == 0 or absent(up{job="wheeltap"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The wheeltap server cannot be scraped, so none of its other alerts can fire"

      - alert: WheeltapServerTrouble
        expr: wheeltap_ray_up == 0 or wheeltap_server_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The server has a problem; `wheeltap status` says which"

      - alert: WheeltapServerCannotWrite
        expr: wheeltap_server_can_write == 0
        labels: {severity: critical}
        annotations:
          summary: "The server's disk is full or failing, so it stores and passes on no incident"

      - alert: WheeltapAgentDown
        expr: wheeltap_agent_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The agent {{ $labels.agent }} does not answer, so its assets may be unwatched"

      - alert: WheeltapAgentBehind
        expr: max by (agent) (wheeltap_asset_lag_seconds) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent {{ $labels.agent }} is {{ $value | humanizeDuration }} behind its broker"

      - alert: WheeltapOutputDropped
        expr: increase(wheeltap_asset_dropped_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The agent {{ $labels.agent }} had no room for output of {{ $labels.asset }}"

      - alert: WheeltapCertificateExpiring
        expr: wheeltap_agent_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of the agent {{ $labels.agent }} expires within two weeks"
