apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cofferdam.metadata" . | nindent 2 }}
data:
  cofferdam.toml: {{ .Values.config | quote }}
