# Each pod is one node, with its own disk and its own join token.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fogsieve-node
spec:
  serviceName: fogsieve-node
  replicas: 1
  podManagementPolicy: Parallel
  template:
    spec:
      # Service links would set FOGSIEVE_* variables of their own.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: node
          image: fogsieve-fog
          args: [fog]
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: FOGSIEVE_JOIN_FILE, value: /tokens/$(POD)}
            - {name: FOGSIEVE_REST_HOST, value: 0.0.0.0}
            - name: FOGSIEVE_API_KEY
              valueFrom:
                secretKeyRef: {name: fogsieve-node, key: api-key}
          ports:
            - {name: rest, containerPort: 8000}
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
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /tokens, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: tokens
          secret: {secretName: fogsieve-tokens, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
# Headless: a round and its duplicates belong to one node, so clients name the pod.
apiVersion: v1
kind: Service
metadata:
  name: fogsieve-node
spec:
  clusterIP: None
  ports:
    - {name: rest, port: 8000, targetPort: rest}
