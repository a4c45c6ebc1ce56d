# The server and a Ray cluster with a GPU worker group, for the KubeRay operator.
# docs/guides/deployment.md has the steps, and the token that this needs.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: wheeltap
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "1" # so that jobs still run while no GPU worker is up
      object-store-memory: "268435456"
      include-dashboard: "false"
      disable-usage-stats: "true"
    template:
      spec:
        # Ray's driver finds its node among the machine's processes, and reaches it by sockets in
        # /tmp. So the server shares a pod, its processes and that folder with the head.
        shareProcessNamespace: true
        automountServiceAccountToken: false
        securityContext: &pod
          runAsNonRoot: true
          fsGroup: 10001
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: { type: RuntimeDefault }
        containers:
          - name: ray-head
            image: &image wheeltap-server:0.1.0
            env: &ray
              - { name: RAY_AUTH_MODE, value: token }
              - name: RAY_AUTH_TOKEN
                valueFrom: { secretKeyRef: { name: wheeltap-ray, key: token } }
              # A head posts one report even with reports off, so it is given nowhere to go.
              - { name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9" }
            ports: [{ name: gcs-server, containerPort: 6379 }]
            # KubeRay's own probes need Ray's dashboard, which this image leaves out.
            readinessProbe: &gcs { tcpSocket: { port: 6379 } }
            livenessProbe: *gcs
            startupProbe: { tcpSocket: { port: 6379 }, failureThreshold: 30 }
            resources: { limits: { cpu: "2", memory: 6Gi } }
            securityContext: &container
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: { drop: [ALL] }
            volumeMounts:
              - &tmp { name: tmp, mountPath: /tmp }
              - &memory { name: shared-mem, mountPath: /dev/shm }
          - name: server
            image: *image
            args: [serve, --ray, "$(POD_IP):6379", --public-name, wheeltap.example.com]
            env:
              - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
              - { name: RAY_AUTH_MODE, value: token }
              - name: RAY_AUTH_TOKEN
                valueFrom: { secretKeyRef: { name: wheeltap-ray, key: token } }
              # A folder within the volume, which unlike its root can be closed to others.
              - { name: WHEELTAP_DATA, value: /data/server }
            ports:
              - { name: agents, containerPort: 7461 }
              - { name: console, containerPort: 7460 }
            readinessProbe: { httpGet: { port: console, path: /healthz, scheme: HTTPS } }
            resources: { limits: { cpu: "2", memory: 4Gi } }
            securityContext: *container
            volumeMounts: [*tmp, *memory, { name: data, mountPath: /data }]
        volumes:
          - &tmp-volume { name: tmp, emptyDir: {} }
          - &memory-volume { name: shared-mem, emptyDir: { medium: Memory } }
          - { name: data, persistentVolumeClaim: { claimName: wheeltap } }

  workerGroupSpecs:
    - groupName: gpu
      replicas: 1
      minReplicas: 0
      maxReplicas: 4
      rayStartParams:
        node-manager-port: "6380"
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *pod
          tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
          containers:
            - name: ray-worker
              image: *image
              env: *ray
              readinessProbe: &raylet { tcpSocket: { port: 6380 } }
              livenessProbe: *raylet
              startupProbe: { tcpSocket: { port: 6380 }, failureThreshold: 30 }
              # A job takes one CPU and, by default, a quarter of a GPU.
              resources: { limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" } }
              securityContext: *container
              volumeMounts: [*tmp, *memory]
          volumes: [*tmp-volume, *memory-volume]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wheeltap
spec:
  accessModes: [ReadWriteOnce] # a block device: SQLite is not safe on a network file system
  resources: { requests: { storage: 50Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: wheeltap-agents
spec:
  type: LoadBalancer
  selector: { ray.io/cluster: wheeltap, ray.io/node-type: head }
  ports: [{ name: agents, port: 7461 }]
---
# Whoever reaches Ray with its token can run code there, so only its own pods may try. They may
# dial each other and DNS alone: add a rule for each webhook.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wheeltap
spec:
  podSelector: &cluster
    matchLabels: { ray.io/cluster: wheeltap }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: *cluster }]
    - ports: [{ port: 7460 }, { port: 7461 }]
  egress:
    - to: [{ podSelector: *cluster }]
    - to: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: kube-system } } }]
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
