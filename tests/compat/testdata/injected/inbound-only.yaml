apiVersion: v1
kind: Pod
metadata:
  annotations:
    lameduck.dev/callers: mesh
    lameduck.dev/cleanup: 4s
    lameduck.dev/close-wait: 2s
    lameduck.dev/cpu-limit: "2"
    lameduck.dev/cpu-request: 100m
    lameduck.dev/dead-after: 8s
    lameduck.dev/filter: "off"
    lameduck.dev/guard: 3s
    lameduck.dev/memory-limit: 256Mi
    lameduck.dev/memory-request: 64Mi
    lameduck.dev/min-drain: 1s
    lameduck.dev/mode: inbound-only
    lameduck.dev/port-protocols: 6379=tcp
    lameduck.dev/probe-agents: kube-probe/,my-checker
    lameduck.dev/quiet-period: 20s
    lameduck.dev/settle: 100ms
    lameduck.dev/share-process-namespace: "true"
    lameduck.dev/short-grace: 15s
    lameduck.dev/skip-inbound-ports: "7000"
    lameduck.dev/skip-outbound-ports: "5432"
    lameduck.dev/stream-paths: /watch
    lameduck.dev/stream-wait: 10s
    lameduck.dev/tls-exempt-ports: "9090"
    lameduck.dev/workers: "2"
  labels:
    lameduck.dev/sidecar: 0.1.0
  name: web
spec:
  containers:
  - image: web
    lifecycle:
      postStart:
        httpGet:
          httpHeaders:
          - name: X-Lameduck-Token
            value: 2AKJFBESPX67AJ663NZS6VOMW3
          path: /probe/1
          port: 8022
      preStop:
        httpGet:
          httpHeaders:
          - name: X-Lameduck-Token
            value: 2AKJFBESPX67AJ663NZS6VOMW3
          path: /wait-for-drain?container=web
          port: 8022
    livenessProbe:
      httpGet:
        path: /live
        port: http
    name: web
    ports:
    - containerPort: 8080
      name: http
    - containerPort: 9090
      name: metrics
    readinessProbe:
      httpGet:
        path: /probe/0
        port: 8022
  - image: sleeper
    lifecycle:
      preStop:
        httpGet:
          httpHeaders:
          - name: X-Lameduck-Token
            value: 2AKJFBESPX67AJ663NZS6VOMW3
          path: /wait-for-drain?container=sleeper
          port: 8022
    name: sleeper
  - image: flusher
    lifecycle:
      preStop:
        exec:
          command:
          - /.lameduck/lameduck-hook
          - prestop
          - /wait-for-drain?container=flusher
          - 2AKJFBESPX67AJ663NZS6VOMW3
          - flush
          - --all
    name: flusher
    volumeMounts:
    - mountPath: /.lameduck
      name: lameduck-hook
      readOnly: true
  initContainers:
  - command:
    - /usr/local/bin/lameduck-sidecar
    - capture
    env:
    - name: LAMEDUCK_POD
      value: '{"mode":"inbound-only","system":"lameduck-system","ports":[{"app":8080,"protocol":"http","probePaths":["/live"]},{"app":9090,"protocol":"sniff","exempt":true},{"app":6379,"protocol":"tcp","pinned":true}],"skipInbound":[7000],"skipOutbound":[5432],"containers":[{"name":"web","ports":[8080,9090],"preStop":{"scheme":"https","host":"10.0.0.1","port":8443,"path":"/bye","headers":[["X-Why","exit"]]}},{"name":"sleeper","preStop":{"sleepSeconds":5}},{"name":"flusher"}],"probes":[{"port":8080},{"scheme":"http","port":8080,"path":"/hello","isHook":true}]}'
    - name: LAMEDUCK_POD_IPS
      valueFrom:
        fieldRef:
          fieldPath: status.podIPs
    image: lameduck:0.1.0
    name: lameduck-capture
    resources:
      limits:
        cpu: "2"
        memory: 256Mi
      requests:
        cpu: 100m
        memory: 64Mi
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
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: lameduck-api
      readOnly: true
  - command:
    - /usr/local/bin/lameduck-sidecar
    env:
    - name: LAMEDUCK_POD
      value: '{"mode":"inbound-only","system":"lameduck-system","ports":[{"app":8080,"protocol":"http","probePaths":["/live"]},{"app":9090,"protocol":"sniff","exempt":true},{"app":6379,"protocol":"tcp","pinned":true}],"skipInbound":[7000],"skipOutbound":[5432],"containers":[{"name":"web","ports":[8080,9090],"preStop":{"scheme":"https","host":"10.0.0.1","port":8443,"path":"/bye","headers":[["X-Why","exit"]]}},{"name":"sleeper","preStop":{"sleepSeconds":5}},{"name":"flusher"}],"probes":[{"port":8080},{"scheme":"http","port":8080,"path":"/hello","isHook":true}]}'
    - name: LAMEDUCK_POD_IPS
      valueFrom:
        fieldRef:
          fieldPath: status.podIPs
    - name: LAMEDUCK_POD_UID
      valueFrom:
        fieldRef:
          fieldPath: metadata.uid
    - name: LAMEDUCK_POD_CPUS
      value: "2"
    - name: LAMEDUCK_CONTROLPLANE
      value: lameduck-controlplane.lameduck-system.svc:15010
    - name: LAMEDUCK_GRACE_PERIOD
      value: 50s
    - name: LAMEDUCK_HOOK_TOKEN
      value: 2AKJFBESPX67AJ663NZS6VOMW3
    - name: LAMEDUCK_QUIET_PERIOD
      value: 20s
    - name: LAMEDUCK_GUARD
      value: 3s
    - name: LAMEDUCK_SETTLE
      value: 100ms
    - name: LAMEDUCK_MIN_DRAIN
      value: 1s
    - name: LAMEDUCK_SHORT_GRACE
      value: 15s
    - name: LAMEDUCK_STREAM_WAIT
      value: 10s
    - name: LAMEDUCK_CLEANUP
      value: 4s
    - name: LAMEDUCK_DEAD_AFTER
      value: 8s
    - name: LAMEDUCK_CLOSE_WAIT
      value: 2s
    - name: LAMEDUCK_CALLERS
      value: mesh
    - name: LAMEDUCK_FILTER
      value: "off"
    - name: LAMEDUCK_PROBE_AGENTS
      value: kube-probe/,my-checker
    - name: LAMEDUCK_STREAM_PATHS
      value: /watch
    - name: LAMEDUCK_WORKERS
      value: "2"
    image: lameduck:0.1.0
    lifecycle:
      postStart:
        exec:
          command:
          - /usr/local/bin/lameduck-hook
          - poststart
          - /.lameduck
    name: lameduck-sidecar
    ports:
    - containerPort: 8022
      name: lameduck
    readinessProbe:
      failureThreshold: 2
      httpGet:
        path: /ready
        port: 8022
      periodSeconds: 1
      timeoutSeconds: 3
    resources:
      limits:
        cpu: "2"
        memory: 256Mi
      requests:
        cpu: 100m
        memory: 64Mi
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
    - mountPath: /tmp
      name: lameduck-sockets
    - mountPath: /var/run/secrets/lameduck
      name: lameduck-token
      readOnly: true
    - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      name: lameduck-api
      readOnly: true
    - mountPath: /.lameduck
      name: lameduck-hook
  shareProcessNamespace: true
  terminationGracePeriodSeconds: 50
  volumes:
  - emptyDir:
      medium: Memory
    name: lameduck-sockets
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
  - emptyDir:
      medium: Memory
    name: lameduck-hook
