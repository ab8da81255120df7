# This comment stays, since the document is not changed.
apiVersion: v1
kind: Namespace
metadata:
  name: locked
  labels: {pod-security.kubernetes.io/enforce: restricted}
  annotations: {lameduck.dev/min-drain: 45s, lameduck.dev/filter: "off"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    metadata:
      annotations:
        lameduck.dev/port-protocols: 6379=tcp
        lameduck.dev/probe-agents: kube-probe/,$(HOME)
      labels:
        app: web
        lameduck.dev/sidecar: 0.1.0
    spec:
      containers:
      - image: web
        lifecycle:
          preStop:
            exec:
              command:
              - /.lameduck/lameduck-hook
              - prestop
              - /wait-for-drain?container=web
              - TOKEN
              - sh
              - -c
              - echo "$(date)"
        livenessProbe:
          httpGet:
            path: /probe/1
            port: 8022
        name: web
        ports:
        - containerPort: 8080
          name: http
        readinessProbe:
          httpGet:
            path: /probe/0
            port: 8022
          periodSeconds: 2
        volumeMounts:
        - mountPath: /.lameduck
          name: lameduck-hook
          readOnly: true
      fieldFromTheFuture: 9007199254740993
      initContainers:
      - command:
        - /usr/local/bin/lameduck-sidecar
        - capture
        env:
        - name: LAMEDUCK_POD
          value: '{"mode":"transparent","system":"lameduck-system","ports":[{"app":8080,"protocol":"http"},{"app":6379,"protocol":"tcp","pinned":true}],"containers":[{"name":"web","ports":[8080],"execHook":true}],"probes":[{"port":8080},{"scheme":"http","port":8080,"path":"/live"}]}'
        - name: LAMEDUCK_POD_IPS
          valueFrom:
            fieldRef:
              fieldPath: status.podIPs
        image: lameduck:test
        name: lameduck-capture
        resources:
          requests:
            cpu: 50m
            memory: 112Mi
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
          value: '{"mode":"transparent","system":"lameduck-system","ports":[{"app":8080,"protocol":"http"},{"app":6379,"protocol":"tcp","pinned":true}],"containers":[{"name":"web","ports":[8080],"execHook":true}],"probes":[{"port":8080},{"scheme":"http","port":8080,"path":"/live"}]}'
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
          value: 60s
        - name: LAMEDUCK_HOOK_TOKEN
          value: TOKEN
        - name: LAMEDUCK_PROBE_AGENTS
          value: kube-probe/,$$(HOME)
        image: lameduck:test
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
          requests:
            cpu: 50m
            memory: 112Mi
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
      - anotherNewField: true
        image: web
        name: migrate
      terminationGracePeriodSeconds: 60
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
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  namespace: locked
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          labels:
            lameduck.dev/sidecar: 0.1.0
        spec:
          containers:
          - image: report
            lifecycle:
              preStop:
                httpGet:
                  httpHeaders:
                  - name: X-Lameduck-Token
                    value: TOKEN
                  path: /wait-for-drain?container=report
                  port: 8022
            name: report
            ports:
            - containerPort: 8080
            - containerPort: 9090
            readinessProbe:
              httpGet:
                port: 8080
          initContainers:
          - command:
            - /usr/local/bin/lameduck-sidecar
            env:
            - name: LAMEDUCK_POD
              value: '{"mode":"explicit","system":"lameduck-system","ports":[{"app":8080,"listen":8012,"protocol":"http"},{"app":9090,"listen":8013,"protocol":"sniff"}],"containers":[{"name":"report","ports":[8080,9090],"preStop":{"scheme":"http","port":8080,"path":"/bye"}}],"readinessPaths":{"8080":["/"]}}'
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
              value: 75s
            - name: LAMEDUCK_HOOK_TOKEN
              value: TOKEN
            - name: LAMEDUCK_MIN_DRAIN
              value: 45s
            - name: LAMEDUCK_FILTER
              value: "off"
            image: lameduck:test
            lifecycle:
              postStart:
                exec:
                  command:
                  - /usr/local/bin/lameduck-hook
                  - poststart
            name: lameduck-sidecar
            ports:
            - containerPort: 8012
              name: http
              protocol: TCP
            - containerPort: 8013
              protocol: TCP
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
              requests:
                cpu: 50m
                memory: 48Mi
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
          terminationGracePeriodSeconds: 75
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
