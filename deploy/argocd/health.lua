-- The health of a ValkeyCluster or a ValkeyBackup, for Argo CD.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready = conditions.Ready or {}
local health = "Progressing"
if status.observedGeneration ~= obj.metadata.generation then
  return { status = health, message = "The operator has not seen the present spec yet." }
elseif conditions.Stalled then
  health = "Degraded"
elseif obj.spec.paused or (ready.reason == "Hibernated" and not conditions.Reconciling) then
  health = "Suspended"
elseif ready.status == "True" then
  health = "Healthy"
end
return { status = health, message = ready.message }
