{{- if .Values.injection.enabled }}
{{- $api := "admissionregistration.k8s.io/v1" }}
{{- if not (.Capabilities.APIVersions.Has (print $api "/MutatingAdmissionPolicy")) }}
  {{- $api = "admissionregistration.k8s.io/v1beta1" }}
{{- end }}
{{- $library := "/opt/kprof/libkprof.so" }}
{{- $env := dict "CUDA_INJECTION64_PATH" $library "NVTX_INJECTION64_PATH" $library }}
{{- $variables := list }}
{{- range $key, $value := mergeOverwrite $env .Values.injection.env }}
  {{- $variables = append $variables (dict "name" $key "value" (toString $value)) }}
{{- end }}
{{- range $key, $field := dict "POD_NAME" "metadata.name" "POD_NAMESPACE" "metadata.namespace" }}
  {{- $from := dict "fieldRef" (dict "fieldPath" $field) }}
  {{- $variables = append $variables (dict "name" $key "valueFrom" $from) }}
{{- end }}
{{- $volumes := list
  (dict "name" "kprof-library" "path" .Values.libraryFolder "mount" "/opt/kprof")
  (dict "name" "kprof-ingest" "path" "/run/kprof/ingest" "mount" "/run/kprof/ingest") }}
{{- $name := printf "%s-%s" .Release.Namespace .Release.Name }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "kprof.labels" . | nindent 4 }}
spec:
  # A pod that cannot be changed runs untraced.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: kprof-injection, operator: In, values: [enabled]}
        # These two standards would reject the changed pod for its hostPath volumes.
        - {key: pod-security.kubernetes.io/enforce, operator: NotIn, values: [baseline, restricted]}
    objectSelector:
      matchExpressions:
        - {key: kprof-injection, operator: NotIn, values: [disabled]}
  matchConditions:
    - name: has-no-volumes-of-kprof
      expression: >-
        !object.spec.?volumes.orValue([]).exists(v, v.name in ["kprof-library", "kprof-ingest"])
    # With a user namespace, a hostPath volume needs support from its file system.
    - name: has-no-user-namespace
      expression: object.spec.?hostUsers.orValue(true) == true
  variables:
    # The indexes of the containers that have a GPU. One is left alone if it sets the injection
    # itself, or has a mount that could keep ours from being made.
    - name: traced
      expression: >-
        object.spec.containers.transformList(i, c,
          (c.?resources.?claims.hasValue() || c.?resources.?limits.orValue({}).exists(name,
            name.startsWith({{ toJson .Values.injection.resourcePrefix }})))
          && !c.?env.orValue([]).exists(e, e.name == "CUDA_INJECTION64_PATH")
          && !c.?volumeMounts.orValue([]).exists(m,
            m.mountPath.matches("^/(opt|run|var/run)(/|/kprof|/kprof/.*)?$")),
          i)
  # Each patch makes an empty list or appends one plain map to it. In Kubernetes 1.34, a list of
  # typed objects as a patch's value makes the API server fail the request.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.traced) == 0 ? [] :
          (has(object.spec.volumes) ? [] : [JSONPatch{op: "add", path: "/spec/volumes", value: []}])
          {{- range $list := list "env" "volumeMounts" }}
          + variables.traced.filter(i, !has(object.spec.containers[i].{{ $list }})).map(i,
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/{{ $list }}", value: []})
          {{- end }}
          {{- range $variable := $variables }}
          + variables.traced.filter(i, !object.spec.containers[i].?env.orValue([]).exists(e,
            e.name == {{ toJson $variable.name }})).map(i,
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env/-",
              value: {{ include "kprof.cel" $variable }}})
          {{- end }}
          {{- range $volumes }}
          + [JSONPatch{op: "add", path: "/spec/volumes/-", value: {{ include "kprof.cel" (dict
              "name" .name "hostPath" (dict "path" .path "type" "DirectoryOrCreate")) }}}]
          + variables.traced.map(i,
            JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/volumeMounts/-",
              value: {{ include "kprof.cel" (dict "name" .name "mountPath" .mount "readOnly" true) }}})
          {{- end }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "kprof.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
