{{- $policy := .Values.networkPolicy -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "cofferdam.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "cofferdam.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # The replicas are always in the list, since an empty one would mean everybody.
    - from:
        - podSelector:
            matchLabels:
              {{- include "cofferdam.selector" . | nindent 14 }}
        {{- with $policy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - port: 8765
  egress:
    - to:
        - podSelector:
            matchLabels:
              {{- include "cofferdam.selector" . | nindent 14 }}
      ports:
        - port: 8765
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
        {{- range $policy.resolvers }}
        - ipBlock: { cidr: {{ quote . }} }
        {{- end }}
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    {{- with $policy.valkey.to }}
    - to:
        {{- toYaml . | nindent 8 }}
      ports:
        - port: {{ $policy.valkey.port }}
    {{- end }}
    {{- if $policy.publicWeb }}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
      ports:
        - port: 80
        - port: 443
    {{- end }}
    {{- with $policy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
