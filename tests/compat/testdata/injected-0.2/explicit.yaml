apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  annotations:
    lameduck.dev/mode: explicit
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
        - containerPort: 8080
        - containerPort: 8081
        - containerPort: 6379
        - containerPort: 9090
        - {containerPort: 7001}
        - {name: http, containerPort: 8012, protocol: TCP}
        - {name: admin, containerPort: 8013, protocol: TCP}
        - {name: cache, containerPort: 8014, protocol: TCP}
        - {name: metrics, containerPort: 8015, protocol: TCP}
      startupProbe: {tcpSocket: {port: 6379}}
      readinessProbe: {httpGet: {port: 8081, path: /ready}}
      livenessProbe: {httpGet: {port: 8082, path: /live}}
      lifecycle:
        postStart: {httpGet: {port: 9090, path: /hello}}
        preStop: {exec: {command: [/.lameduck/lameduck-hook, prestop, '/wait-for-drain?container=web', in-pod, flush, --all]}}
      volumeMounts:
        - name: lameduck-hook
          mountPath: /.lameduck
          readOnly: true
  initContainers:
    - name: lameduck-sidecar
      command:
        - /usr/local/bin/lameduck-sidecar
      env:
        - name: LAMEDUCK_POD
          value: '{"mode":"explicit","system":"lameduck-system","ports":[{"app":8080,"listen":8012,"protocol":"http"},{"app":8081,"listen":8013,"protocol":"sniff"},{"app":6379,"listen":8014,"protocol":"tcp","pinned":true},{"app":9090,"listen":8015,"protocol":"sniff","exempt":true},{"app":7001,"listen":8016,"protocol":"sniff"}],"skipInbound":[7000],"containers":[{"name":"web","ports":[8080,8081,6379,9090,7001],"execHook":true}],"readinessPaths":{"8081":["/ready"]}}'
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
        - containerPort: 8016
          protocol: TCP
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
