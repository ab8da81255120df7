apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations:
    lameduck.dev/mode: MODE
    lameduck.dev/quiet-period: 20s
    lameduck.dev/guard: 3s
    lameduck.dev/settle: 100ms
    lameduck.dev/min-drain: 1s
    lameduck.dev/short-grace: 15s
    lameduck.dev/stream-wait: 10s
    lameduck.dev/cleanup: 4s
    lameduck.dev/dead-after: 8s
    lameduck.dev/close-wait: 2s
    lameduck.dev/callers: mesh
    lameduck.dev/filter: "off"
    lameduck.dev/probe-agents: kube-probe/,my-checker
    lameduck.dev/stream-paths: /watch
    lameduck.dev/workers: "2"
    lameduck.dev/port-protocols: 6379=tcp
    lameduck.dev/skip-inbound-ports: "7000"
    lameduck.dev/skip-outbound-ports: "5432"
    lameduck.dev/tls-exempt-ports: "9090"
    lameduck.dev/share-process-namespace: "true"
    lameduck.dev/cpu-request: 100m
    lameduck.dev/memory-request: 64Mi
    lameduck.dev/cpu-limit: "2"
    lameduck.dev/memory-limit: 256Mi
spec:
  containers:
    - name: web
      image: web
      ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]
      readinessProbe: {tcpSocket: {port: http}}
      livenessProbe: {httpGet: {port: http, path: /live}}
      lifecycle:
        postStart: {httpGet: {port: http, path: /hello}}
        preStop: {httpGet: {scheme: HTTPS, host: 10.0.0.1, port: 8443, path: /bye, httpHeaders: [{name: X-Why, value: exit}]}}
    - name: sleeper
      image: sleeper
      lifecycle: {preStop: {sleep: {seconds: 5}}}
    - name: flusher
      image: flusher
      lifecycle: {preStop: {exec: {command: [flush, --all]}}}
