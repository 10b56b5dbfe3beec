{{/* A StatefulSet adds 11 characters to its name in a label, which holds 63. */}}
{{- define "cofferdam.name" -}}
{{ contains "cofferdam" .Release.Name | ternary .Release.Name (printf "%s-cofferdam" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "cofferdam.selector" -}}
app.kubernetes.io/name: cofferdam
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cofferdam.metadata" -}}
name: {{ include "cofferdam.name" . }}
labels:
  {{- include "cofferdam.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* These drivers mount a /proc of their own, which the kernel allows only if the pod's is whole. */}}
{{- define "cofferdam.mountsProc" -}}
{{ if has .Values.driver (list "gvisor" "process") }}true{{ end }}
{{- end }}

{{- define "cofferdam.unprivileged" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}
