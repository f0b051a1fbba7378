# HAProxy in front of replicas.yaml. The ConfigMap cria-router holds haproxy.cfg.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cria-router}
spec:
  replicas: 2
  selector: {matchLabels: {app: cria-router}}
  template:
    metadata: {labels: {app: cria-router}}
    spec:
      terminationGracePeriodSeconds: 80  # the image's stop signal lets requests finish
      containers:
        - name: haproxy
          image: haproxy:3.0
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports: [{name: http, containerPort: 8000}]
          volumeMounts: [{name: config, mountPath: /usr/local/etc/haproxy, readOnly: true}]
          readinessProbe: {httpGet: {path: /router-health, port: http}, initialDelaySeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}
      volumes:
        - {name: config, configMap: {name: cria-router}}
---
apiVersion: v1
kind: Service
metadata: {name: cria}
spec:
  selector: {app: cria-router}
  ports: [{name: http, port: 8000}]
