{{- if .Values.podMonitor.enabled }}
{{- range $name, $port := dict "controlplane" "admin" "sidecar" "lameduck" "gateway" "lameduck" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lameduck-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ toJson $.Values.podMonitor.labels }}
spec:
  {{- if eq $name "sidecar" }}
  namespaceSelector: {any: true}
  selector:
    matchExpressions:
      - {key: lameduck.dev/sidecar, operator: Exists}
      - {key: app.kubernetes.io/name, operator: NotIn, values: [lameduck]}
  {{- else }}
  selector:
    matchLabels:
      {{- include "lameduck.labels" $name | nindent 6 }}
  {{- end }}
  podMetricsEndpoints:
    - port: {{ $port }}
      interval: {{ $.Values.podMonitor.interval | quote }}
      relabelings:
        # The dashboard and the rules tell the two programs apart by their job.
        - {action: replace, targetLabel: job, replacement: lameduck-{{ ternary "controlplane" "sidecar" (eq $name "controlplane") }}}
{{- end }}
{{- end }}
