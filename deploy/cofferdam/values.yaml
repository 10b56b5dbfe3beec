# "Kubernetes" in docs/team.md shows these in use. The first four must be set.

# The image from `make container`, in a registry of yours, with its tag or digest.
image: ""
# How clients reach the service, through an ingress or gateway of yours that provides TLS.
publicURL: ""
# A Secret whose key keys.json holds a home's issuer/keys.json.
keysSecret: ""
# A Secret whose key url holds the valkey:// or valkeys:// URL, password included.
stateSecret: ""

imagePullSecrets: []
replicas: 3

# auto takes KVM where the pod has it, and otherwise emulates. gvisor is about ten times faster than that.
driver: auto
kvm:
  # The resource by which a device plugin offers /dev/kvm, such as devices.kubevirt.io/kvm.
  resource: ""
  # The number of the group that owns /dev/kvm on the nodes, unless everyone may open it.
  group: null

# cofferdam.toml. The chart itself sets http, behind_proxy, public_url, state, peer_url and driver.
config: |
  version = 1
# Secrets whose keys become variables of the server, for `secret` and `[secrets]`.
envSecrets: []
# More volumes, such as the roots. Every replica must see the same files.
volumes: []
volumeMounts: []

resources:
  requests: { cpu: "2", memory: 4Gi }
  limits: { memory: 4Gi }

# Each replica's audit log. The claims outlive the pods, a scale-down and the release.
home:
  size: 20Gi
  storageClass: null
# Snapshots and the boxes' disks, which are made again when a pod starts.
cache:
  size: 10Gi

# Boxes are made in user namespaces, which a runtime's default filter forbids. If
# deploy/seccomp.json is on the nodes, use {type: Localhost, localhostProfile: PATH}.
seccompProfile:
  type: Unconfined

networkPolicy:
  # Who may call the service and scrape it. The default is the pods of this namespace.
  from:
    - podSelector: {}
  # Where Valkey is. The default is the pods of this namespace.
  valkey:
    to:
      - podSelector: {}
    port: 6379
  # Ports 80 and 443 of public addresses. The server's own rules decide among them.
  publicWeb: true
  # More egress rules, for a proxy, an identity provider or a private host.
  egress: []

autoscaling:
  # It needs an adapter that serves cofferdam_pool_queued as a pod metric.
  enabled: false
  maxReplicas: 10
  # Calls that wait for a box, on average for each replica.
  queued: "2"

# The architecture that the image was made for.
nodeSelector:
  kubernetes.io/arch: amd64
tolerations: []
