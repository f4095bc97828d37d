# Merge into ConfigMap argocd-cm: kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
data:
  resource.customizations.health.paddock.dev_RunnerPool: |
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          local passing = {
            Suspended = "Suspended",
            Starting = "Progressing", TryingTemplate = "Progressing", RollingOut = "Progressing", Deleting = "Progressing",
          }
          local settled = condition.status == "True" and "Healthy" or "Degraded"
          return {status = passing[condition.reason] or settled, message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "the controller has not seen this spec yet"}
  resource.customizations.health.paddock.dev_RunnerTask: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "the controller has not seen this spec yet"}
    end
    local health = {Succeeded = "Healthy", Failed = "Degraded", Error = "Degraded"}
    local otherwise = obj.spec.suspend and "Suspended" or obj.spec.schedule and "Healthy" or "Progressing"
    return {status = health[status.phase] or otherwise, message = status.phase}
