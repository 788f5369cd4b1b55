{{- if .Values.production }}
{{- /* This release is deployed first, so it checks the official chart's settings as well. */}}
{{- $missing := list }}
{{- $required := list "site.host" "site.ingressNamespace" "site.prometheusNamespace" "ingress.apiServer.ingressClassName" }}
{{- range $name := concat $required (list "dags.gitSync.repo" "dags.gitSync.knownHosts" "store.url" "taskLogs.url") }}
{{- $value := $.Values }}
{{- range splitList "." $name }}{{ $value = index ($value | default dict) . }}{{ end }}
{{- if not $value }}{{ $missing = append $missing $name }}{{ end }}
{{- end }}
{{- with $missing }}
{{- fail (printf "Set %s in k8s/site.yaml." (join ", " .)) }}
{{- end }}
{{- range $name := list "store" "taskLogs" }}
{{- if not (regexMatch "^s3://[^/?@]+(/[^?]*)?$" (index $.Values $name).url) }}
{{- fail (printf "%s.url must be s3://BUCKET/PREFIX. Put the keys and the endpoint in the Secret." $name) }}
{{- end }}
{{- end }}
{{- range $name, $image := .Values.steps.images }}
{{- if not (regexMatch ":[0-9a-f]{40,64}(@|$)" $image) }}
{{- fail (printf "steps.images.%s is not tagged with a commit. Use `make release`." $name) }}
{{- end }}
{{- end }}
{{- end }}
