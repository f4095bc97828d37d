{{- /*
The objects that values hardly change: CRDs, RBAC, Services, the NetworkPolicy, the webhooks and the APIService.
`make generate` copies them from the kustomize base. The CRDs are here, and not in crds/, so that Helm upgrades them.
*/}}
{{- range $path, $_ := .Files.Glob "generated/*.yaml" }}
{{- range $.Files.Get $path | replace "paddock-system" $.Release.Namespace | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "labels" (merge (dict "app.kubernetes.io/part-of" "paddock") ($object.metadata.labels | default dict)) }}
{{- if eq $object.kind "CustomResourceDefinition" }}
{{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
{{- if and (eq $object.kind "NetworkPolicy") (eq $object.metadata.name "paddock") }}
{{- $rule := last $object.spec.ingress }}
{{- range ($.Values.networkPolicy).extraCidrs }}
{{- $_ := set $rule "from" (append $rule.from (dict "ipBlock" (dict "cidr" .))) }}
{{- end }}
{{- end }}
{{- if and (eq $object.kind "NetworkPolicy") (eq (toString ($.Values.networkPolicy).enabled) "false") }}
{{- else if and (eq $object.kind "NetworkPolicy") (eq $object.metadata.name "paddock-store") $.Values.hostNetwork }}
{{- /* No selector matches a controller on the host's network. */}}
{{- else if and (eq $path "generated/records-api.yaml") (include "paddock.storeIsOff" $) }}
{{- else if and $.Values.namespaces (eq $object.kind "ClusterRoleBinding") (eq $object.metadata.name "paddock-pools") }}
{{- range $.Values.namespaces }}
---
{{ mergeOverwrite (deepCopy $object) (dict "kind" "RoleBinding" "metadata" (dict "namespace" .)) | toYaml }}
{{- end }}
{{- else }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
