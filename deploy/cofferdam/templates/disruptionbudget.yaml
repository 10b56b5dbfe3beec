apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cofferdam.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "cofferdam.selector" . | nindent 6 }}
