{{- $labels := dict "app.kubernetes.io/name" "hansa" "app.kubernetes.io/instance" .Release.Name | toJson }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  hansa.yaml: {{ toYaml .Values.settings | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas }}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: hansa
          image: {{ .Values.image | quote }}
          workingDir: /settings
          env:
            {{- range list "PGHOST" "PGUSER" "PGPASSWORD" }}
            - {name: {{ . }}, valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: {{ . }}}}}
            {{- end }}
          ports: [{name: http, containerPort: 8400}, {name: metrics, containerPort: 9400}]
          livenessProbe: {httpGet: {path: /healthz, port: http}}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2}
          resources: {{ toJson .Values.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: settings, mountPath: /settings}, {name: secret, mountPath: /secret}]
      volumes:
        - {name: settings, configMap: {name: {{ .Release.Name }}}}
        - {name: secret, secret: {secretName: {{ .Values.secret }}, defaultMode: 288}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {{ $labels }}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ .Release.Name }}}
spec: {maxUnavailable: 1, selector: {matchLabels: {{ $labels }}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ .Release.Name }}}
spec:
  podSelector: {matchLabels: {{ $labels }}}
  ingress:
    {{- range $port, $namespace := dict "http" .Values.ingressNamespace "metrics" .Values.metricsNamespace }}
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ $namespace }}}}}]
      ports: [{port: {{ $port }}}]
    {{- end }}
