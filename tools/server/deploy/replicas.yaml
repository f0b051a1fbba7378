# Replicas of `cria serve` with one GPU each. docs/deployment.md says what they need.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cria}
spec:
  replicas: 2
  selector: {matchLabels: {app: cria}}
  template:
    metadata: {labels: {app: cria}}
    spec:
      terminationGracePeriodSeconds: 80  # more than the preStop sleep, the drain and 10 s to cancel
      containers:
        - name: cria
          image: your-registry/cria
          command: [cria, serve, --host, 0.0.0.0, --drain-seconds, "60"]
          args: [-m, /models/llama, --device, cuda]
          env:
            - name: CRIA_API_KEY
              valueFrom: {secretKeyRef: {name: cria, key: api-key}}
          ports: [{name: http, containerPort: 8000}]
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 5, failureThreshold: 120}
          readinessProbe: {httpGet: {path: /health, port: http}}
          livenessProbe: {httpGet: {path: /health, port: http}}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}  # until the balancer has stopped sending
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: models}}
---
# Headless: its name resolves to the address of each ready replica.
apiVersion: v1
kind: Service
metadata: {name: cria-replicas}
spec:
  clusterIP: None
  selector: {app: cria}
  ports: [{name: http, port: 8000}]
