{{- $image := required "set image to the one that `make container` built, in a registry of yours" .Values.image -}}
{{- $mountsProc := include "cofferdam.mountsProc" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "cofferdam.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "cofferdam.name" . }}
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Retain, whenScaled: Retain }
  selector:
    matchLabels:
      {{- include "cofferdam.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cofferdam.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum .Values.config }}
    spec:
      automountServiceAccountToken: false
      # Or else a Service named cofferdam would set variables that start with COFFERDAM_.
      enableServiceLinks: false
      # The pause before SIGTERM, 35 s for calls under way, and time to close the log.
      terminationGracePeriodSeconds: 60
      {{- if $mountsProc }}
      hostUsers: false
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        {{- with .Values.kvm.group }}
        supplementalGroups: [{{ int . }}]
        {{- end }}
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "cofferdam.selector" . | nindent 14 }}
      initContainers:
        # The server refuses keys that a group can read, as it can a Secret's files.
        - name: keys
          image: {{ $image | quote }}
          command: [install, -D, -m, "600", /run/keys/keys.json, /var/lib/cofferdam/issuer/keys.json]
          securityContext:
            {{- include "cofferdam.unprivileged" . | nindent 12 }}
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 32Mi }
          volumeMounts:
            - { name: keys, mountPath: /run/keys, readOnly: true }
            - { name: home, mountPath: /var/lib/cofferdam }
      containers:
        - name: server
          image: {{ $image | quote }}
          args:
            - serve
            - --http=[$(POD_IP)]:8765
            - --behind-proxy
            - {{ printf "--public-url=%s" (required "set publicURL to how clients reach the service" .Values.publicURL) | quote }}
            {{- $service := include "cofferdam.name" . }}
            {{- $within := printf "%s.%s" $service .Release.Namespace }}
            {{- range list $service $within (print $within ".svc") (print $within ".svc." (.Values.clusterDomain | default "cluster.local")) }}
            - --server-name={{ . }}
            {{- end }}
            {{- range .Values.serverNames }}
            - {{ print "--server-name=" . | quote }}
            {{- end }}
            - --driver={{ .Values.driver }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: COFFERDAM_STATE
              valueFrom:
                secretKeyRef:
                  name: {{ required "set stateSecret to a Secret whose key url is Valkey's URL" .Values.stateSecret | quote }}
                  key: url
          {{- with .Values.envSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          {{- end }}
          # So that `kubectl describe` shows why a server did not start.
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - { name: http, containerPort: 8765 }
          securityContext:
            {{- include "cofferdam.unprivileged" . | nindent 12 }}
            seccompProfile: {{ toJson .Values.seccompProfile }}
            appArmorProfile: {{ .Values.appArmorProfile | default (dict "type" "Unconfined") | toJson }}
            {{- if $mountsProc }}
            procMount: Unmasked
            {{- end }}
          {{- $resources := deepCopy .Values.resources }}
          {{- with .Values.kvm.resource }}
          {{- $resources = merge $resources (dict "limits" (dict . 1)) }}
          {{- end }}
          resources: {{ toJson $resources }}
          # Liveness leaves Valkey and the pool out: a restart would mend neither.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Balancers learn of a pod's end only after it has begun.
            preStop:
              sleep: { seconds: 10 }
          volumeMounts:
            - { name: config, mountPath: /etc/cofferdam, readOnly: true }
            - { name: home, mountPath: /var/lib/cofferdam }
            - { name: cache, mountPath: /var/cache/cofferdam }
            - { name: tmp, mountPath: /tmp }
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "cofferdam.name" . }} }
        - name: keys
          secret:
            secretName: {{ required "set keysSecret to a Secret whose key keys.json holds the signing keys" .Values.keysSecret | quote }}
            defaultMode: 0440
        - name: cache
          emptyDir: { sizeLimit: {{ .Values.cache.size }} }
        - name: tmp
          emptyDir: { sizeLimit: 1Gi }
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.home.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.home.size }} }
