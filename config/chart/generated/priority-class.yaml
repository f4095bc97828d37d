# A copy, made by `make generate`. Do not edit.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: paddock-headroom}
description: Paddock's placeholder pods, which make way for any other pod.
# Cluster Autoscaler adds no node for a pod whose priority is below this.
value: -10
preemptionPolicy: Never
