apiVersion: v1
kind: Service
metadata:
  {{- include "cofferdam.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "cofferdam.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 8765
      targetPort: http
