# Headless, so that Prometheus finds every replica by this name.
apiVersion: v1
kind: Service
metadata:
  name: fogsieve-server
spec:
  clusterIP: None
  ports:
    - {name: rest, port: 8080, targetPort: rest}
---
# Make this one a LoadBalancer to let sites in. It exposes no REST.
apiVersion: v1
kind: Service
metadata:
  name: fogsieve-link
spec:
  ports:
    - {name: link, port: 50051, targetPort: link}
