apiVersion: apps/v1
kind: Deployment
metadata:
  name: fogsieve-server
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    spec:
      # Service links would set FOGSIEVE_SERVER_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: server}
      containers:
        - name: server
          image: fogsieve-full
          args: [server]
          env:
            - {name: FOGSIEVE_REST_HOST, value: 0.0.0.0}
            - {name: FOGSIEVE_GRPC_HOST, value: 0.0.0.0}
            # For nodes in this cluster. `fogsieve invite --address` gives a site another.
            - {name: FOGSIEVE_ADDRESS, value: "fogsieve-link.fogsieve.svc:50051"}
            - name: FOGSIEVE_API_KEY
              valueFrom:
                secretKeyRef: {name: fogsieve-server, key: api-key}
            - name: FOGSIEVE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: fogsieve-server, key: database-url}
          ports:
            - {name: rest, containerPort: 8080}
            - {name: link, containerPort: 50051}
          startupProbe:
            httpGet: {path: /healthz, port: rest}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: rest}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: rest}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "4", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /data, subPath: data}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fogsieve-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: server}
