apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  annotations:
    lameduck.dev/mode: transparent
    lameduck.dev/quiet-period: 20s
    lameduck.dev/port-protocols: 6379=tcp
    lameduck.dev/skip-inbound-ports: "7000"
    lameduck.dev/tls-exempt-ports: "9090"
  labels:
    lameduck.dev/sidecar: 0.2.0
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
      startupProbe: {httpGet: {path: /probe/0, port: 8022}}
      readinessProbe: {httpGet: {port: 8022, path: /probe/1}}
      livenessProbe: {httpGet: {port: 8022, path: /probe/2}}
      lifecycle:
        postStart: {exec: {command: [/.lameduck/lameduck-hook, prestop, /probe/3, in-pod]}}
        preStop: {exec: {command: [/.lameduck/lameduck-hook, prestop, '/wait-for-drain?container=web', in-pod, flush, --all]}}
      volumeMounts:
        - name: lameduck-hook
          mountPath: /.lameduck
          readOnly: true
  initContainers:
    - name: lameduck-capture
      command:
        - /usr/local/bin/lameduck-sidecar
        - capture
      env:
        - name: LAMEDUCK_POD
          value: '{"mode":"transparent","system":"lameduck-system","ports":[{"app":8080,"protocol":"http"},{"app":8081,"protocol":"sniff"},{"app":6379,"protocol":"tcp","pinned":true},{"app":9090,"protocol":"sniff","exempt":true},{"app":7001,"protocol":"sniff"}],"skipInbound":[7000],"containers":[{"name":"web","ports":[8080,8081,6379,9090,7001],"execHook":true}],"probes":[{"port":6379},{"scheme":"http","port":8081,"path":"/ready"},{"scheme":"http","port":8082,"path":"/live"},{"scheme":"http","port":9090,"path":"/hello","isHook":true}],"readinessPaths":{"8081":["/ready"]}}'
        - name: LAMEDUCK_POD_IPS
          valueFrom:
            fieldRef:
              fieldPath: status.podIPs
      image: lameduck:0.2.0
      resources:
        requests:
          cpu: 50m
          memory: 96Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          add:
            - NET_ADMIN
          drop:
            - ALL
        readOnlyRootFilesystem: true
        runAsGroup: 1337
        runAsNonRoot: false
        runAsUser: 0
        seccompProfile:
          type: RuntimeDefault
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: lameduck-api
          mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          readOnly: true
    - name: lameduck-sidecar
      command:
        - /usr/local/bin/lameduck-sidecar
      env:
        - name: LAMEDUCK_POD
          value: '{"mode":"transparent","system":"lameduck-system","ports":[{"app":8080,"protocol":"http"},{"app":8081,"protocol":"sniff"},{"app":6379,"protocol":"tcp","pinned":true},{"app":9090,"protocol":"sniff","exempt":true},{"app":7001,"protocol":"sniff"}],"skipInbound":[7000],"containers":[{"name":"web","ports":[8080,8081,6379,9090,7001],"execHook":true}],"probes":[{"port":6379},{"scheme":"http","port":8081,"path":"/ready"},{"scheme":"http","port":8082,"path":"/live"},{"scheme":"http","port":9090,"path":"/hello","isHook":true}],"readinessPaths":{"8081":["/ready"]}}'
        - name: LAMEDUCK_POD_IPS
          valueFrom:
            fieldRef:
              fieldPath: status.podIPs
        - name: LAMEDUCK_POD_UID
          valueFrom:
            fieldRef:
              fieldPath: metadata.uid
        - name: LAMEDUCK_POD_CPUS
          value: "1"
        - name: LAMEDUCK_CONTROLPLANE
          value: lameduck-controlplane.lameduck-system.svc:15010
        - name: LAMEDUCK_GRACE_PERIOD
          value: 50s
        - name: LAMEDUCK_HOOK_TOKEN
          value: in-pod
        - name: LAMEDUCK_QUIET_PERIOD
          value: 20s
      image: lameduck:0.2.0
      lifecycle:
        postStart:
          exec:
            command:
              - /usr/local/bin/lameduck-hook
              - poststart
              - /.lameduck
      ports:
        - name: lameduck
          containerPort: 8022
      readinessProbe:
        failureThreshold: 2
        httpGet:
          path: /ready
          port: 8022
        periodSeconds: 1
        timeoutSeconds: 3
      resources:
        requests:
          cpu: 50m
          memory: 96Mi
      restartPolicy: Always
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
            - ALL
        readOnlyRootFilesystem: true
        runAsGroup: 1337
        runAsNonRoot: true
        runAsUser: 1337
        seccompProfile:
          type: RuntimeDefault
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: lameduck-token
          mountPath: /var/run/secrets/lameduck
          readOnly: true
        - name: lameduck-api
          mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          readOnly: true
        - name: lameduck-sockets
          mountPath: /tmp
        - name: lameduck-hook
          mountPath: /.lameduck
  terminationGracePeriodSeconds: 50
  volumes:
    - name: lameduck-token
      projected:
        sources:
          - serviceAccountToken:
              audience: lameduck
              path: token
    - name: lameduck-api
      projected:
        sources:
          - serviceAccountToken:
              path: token
          - configMap:
              name: kube-root-ca.crt
              items:
                - key: ca.crt
                  path: ca.crt
    - name: lameduck-sockets
      emptyDir:
        medium: Memory
    - name: lameduck-hook
      emptyDir:
        medium: Memory
