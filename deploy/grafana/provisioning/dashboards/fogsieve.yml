apiVersion: 1
providers:
  - name: fogsieve
    type: file
    options:
      path: /etc/grafana/dashboards
