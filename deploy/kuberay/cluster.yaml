apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: outsole
spec:
  rayVersion: 2.61.0
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    envFrom:
      - secretRef: {name: outsole}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      disable-usage-stats: "true"
    template:
      spec:
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 1000
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: head
            image: outsole
            envFrom: &environment
              - configMapRef: {name: outsole}
              - secretRef: {name: outsole}
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: outsole-metrics, containerPort: 9464}
            # Clients run here, and prepare their probes on these processors.
            resources:
              requests: {cpu: "4", memory: 8Gi}
              limits: {cpu: "4", memory: 8Gi}
            # The service comes back with the head.
            lifecycle:
              postStart:
                exec:
                  command:
                    - bash
                    - -c
                    - |
                      until outsole cluster up "$INDEX" --cluster "$(hostname -i):6379" --workers "$WORKERS" \
                        --replicas "$REPLICAS" --cpus "$NUMBA_NUM_THREADS" --metrics 0.0.0.0:9464
                      do sleep 5; done >/tmp/cluster-up.log 2>&1 &
  workerGroupSpecs:
    - groupName: holders
      replicas: 0
      minReplicas: 0
      maxReplicas: 32
      rayStartParams: {}
      template:
        spec:
          securityContext: *pod-security
          # Outsole keeps the copies of a shard on different pods. This keeps those on different machines.
          affinity:
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - weight: 100
                  podAffinityTerm:
                    topologyKey: kubernetes.io/hostname
                    labelSelector:
                      matchLabels: {ray.io/cluster: outsole, ray.io/group: holders}
          containers:
            - name: worker
              image: outsole
              envFrom: *environment
              securityContext: *container-security
              resources:
                requests: {cpu: "4", memory: 4Gi, ephemeral-storage: 6Gi}
                limits: {cpu: "4", memory: 4Gi}
