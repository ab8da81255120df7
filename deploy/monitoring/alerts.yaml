# Prometheus rules. They expect the jobs lameduck-controlplane and lameduck-sidecar, as the chart's PodMonitors name them.
groups:
  - name: lameduck
    rules:
      - alert: LameduckControlPlaneDown
        expr: absent(up{job="lameduck-controlplane"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No control-plane replica answers. Traffic flows, but drains wait the quiet period and new pods get no sidecar."
          description: "Run lameduck check."
      - alert: LameduckWatchStale
        expr: max by (instance) (lameduck_watch_age_seconds) > 60 or max by (instance) (lameduck_source_problem) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.instance }} may have missed changes to Services."
          description: "Read its log, and see to the API server or the services file."
      - alert: LameduckRequestsLost
        # A series begins with its first loss, which increase alone would miss. All replicas count the same requests.
        expr: |
          max by (target_namespace, target_workload, reporter_namespace) (sum by (instance, target_namespace, target_workload, reporter_namespace) (
            (lameduck_lost_requests_total{cause!="bad-request"} unless lameduck_lost_requests_total offset 10m)
            or increase(lameduck_lost_requests_total{cause!="bad-request"}[10m])
          )) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.target_workload }} in {{ $labels.target_namespace }} were lost, as seen from {{ $labels.reporter_namespace }}."
          description: "Run lameduck why -n {{ $labels.target_namespace }} {{ $labels.target_workload }}."
      - alert: LameduckRequestsCutOff
        expr: max(increase(lameduck_unfinished_requests_total{job="lameduck-controlplane"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A pod met its deadline with requests in flight."
          description: "Run kubectl get events -A --field-selector reason=DrainCutOff."
      - alert: LameduckCallersBehind
        expr: max by (instance) (lameduck_callers_behind) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callers of {{ $labels.instance }} do not acknowledge their endpoints, which slows drains."
          description: "lameduck status names them."
      - alert: LameduckPodsWithoutSidecar
        expr: max(lameduck_uninjected_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pods that have opted in have no sidecar."
          description: "lameduck check -A names them."
      - alert: LameduckBypassLeftOn
        expr: max(lameduck_bypassed_pods) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Pods have been bypassed for an hour, and have no drain."
          description: "lameduck status names them, and lameduck bypass off ends it."
      - alert: LameduckCAExpiring
        expr: min(lameduck_ca_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The mesh's CA expires within two weeks."
          description: "Replace it."
      - alert: LameduckCertificateOverdue
        expr: lameduck_certificate_overdue == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew its certificate. Under strict it stops working when that expires."
          description: "Restore its way to the control plane."
      - alert: LameduckFilterFailed
        expr: lameduck_filter_state{state="failed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The filter of {{ $labels.instance }} does not load, so its drains wait at least guard."
          description: "Read the sidecar's log."
      - alert: LameduckEnvoyRestarting
        expr: increase(lameduck_envoy_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The Envoy of {{ $labels.instance }} keeps ending."
          description: "Read the sidecar's log, and look for a memory limit."
      - alert: LameduckCallsFallingBack
        expr: rate(lameduck_fallbacks_total[5m]) > 0 and on (instance) max_over_time(lameduck_ejected_endpoints[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} calls by the ClusterIP because the pods that it knows fail it."
          description: "lameduck status shows the ejected pods."
