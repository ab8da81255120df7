# An ordinary app. The namespace's label is all that lameduck needs.
apiVersion: v1
kind: Namespace
metadata:
  name: lameduck-example
  labels:
    lameduck.dev/inject: enabled
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: lameduck-example
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: nginx
          image: nginx:1.28
          ports:
            - {name: http, containerPort: 80}
          readinessProbe:
            httpGet: {path: /, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: lameduck-example
  annotations:
    # Only for the gateway, if it is installed.
    lameduck.dev/hosts: web.example.com
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
