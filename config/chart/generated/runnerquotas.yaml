# A copy, made by `make generate`. Do not edit.
# Generated from src/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runnerquotas.paddock.dev
spec:
  group: paddock.dev
  names:
    kind: RunnerQuota
    plural: runnerquotas
    singular: runnerquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.used.pods
      name: Pods
      type: string
    - jsonPath: .status.hard.pods
      name: Hard
      type: string
    - jsonPath: .status.waitingJobs
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A RunnerQuota limits the pods of the pools and tasks in some namespaces
          together, and divides the room fairly among those namespaces.
        properties:
          spec:
            description: The limit, the namespaces that it covers, and their shares.
            properties:
              defaultShare:
                description: The share of each namespace that `shares` does not list.
                nullable: true
                properties:
                  borrowingLimit:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "The limit: how much the namespace may use on top of `nominalQuota`. A resource that is not listed has no limit."
                    type: object
                  nominalQuota:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "The guarantee: up to this much, the namespace's jobs get room before any other's. Others borrow what it leaves."
                    type: object
                  weight:
                    description: >-
                      When there is not room for all, each namespace gets room in proportion to this.
                      Defaults to 1.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              hard:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "The most that all their pods may request: `pods`, `cpu`, `memory`, `ephemeral-storage`, or an extended resource such as `nvidia.com/gpu`."
                type: object
              namespaceSelector:
                description: The namespaces that the quota covers. `{}` selects all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              shares:
                description: The shares of single namespaces.
                items:
                  properties:
                    borrowingLimit:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: "The limit: how much the namespace may use on top of `nominalQuota`. A resource that is not listed has no limit."
                      type: object
                    namespace:
                      description: The namespace's name.
                      type: string
                    nominalQuota:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: "The guarantee: up to this much, the namespace's jobs get room before any other's. Others borrow what it leaves."
                      type: object
                    weight:
                      description: >-
                        When there is not room for all, each namespace gets room in proportion to this.
                        Defaults to 1.
                      format: uint32
                      maximum: 1000000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                  required:
                  - namespace
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - namespace
                x-kubernetes-list-type: map
            required:
            - hard
            - namespaceSelector
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the quota's namespaces use now.
            nullable: true
            properties:
              hard:
                additionalProperties:
                  type: string
                default: {}
                description: The limits in force.
                type: object
              namespaces:
                description: The same for each namespace that has a pod or wants one.
                items:
                  properties:
                    namespace:
                      description: The namespace's name.
                      type: string
                    share:
                      description: How many pods it may have now.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    used:
                      additionalProperties:
                        type: string
                      description: What its pods request now.
                      type: object
                    waitingJobs:
                      description: Its jobs and tasks that wait for room.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    weight:
                      description: Its weight.
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - namespace
                  - share
                  - used
                  - waitingJobs
                  - weight
                  type: object
                type: array
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              used:
                additionalProperties:
                  type: string
                default: {}
                description: What all pods request now.
                type: object
              waitingJobs:
                default: 0
                description: The known jobs and tasks for which there is no room yet.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: RunnerQuota
        type: object
    served: true
    storage: true
    subresources:
      status: {}
