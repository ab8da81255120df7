apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  annotations:
    lameduck.dev/mode: MODE
    lameduck.dev/quiet-period: 20s
    lameduck.dev/port-protocols: 6379=tcp
    lameduck.dev/skip-inbound-ports: "7000"
    lameduck.dev/tls-exempt-ports: "9090"
spec:
  containers:
    - name: web
      image: web
      ports:
        - {name: http, containerPort: 8080}
        - {name: admin, containerPort: 8081}
        - {name: cache, containerPort: 6379}
        - {name: metrics, containerPort: 9090}
        - {containerPort: 7001}
      startupProbe: {tcpSocket: {port: cache}}
      readinessProbe: {httpGet: {port: admin, path: /ready}}
      livenessProbe: {httpGet: {port: 8082, path: /live}}
      lifecycle:
        postStart: {httpGet: {port: metrics, path: /hello}}
        preStop: {exec: {command: [flush, --all]}}
