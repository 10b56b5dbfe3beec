# "Kubernetes" in docs/team.md shows these in use. The first four must be set.

# The image from `make container`, in a registry of yours, with its tag or digest.
image: ""
# How clients reach the service, through an ingress or gateway of yours that provides TLS.
publicURL: ""
# A Secret whose key keys.json holds a home's issuer/keys.json.
keysSecret: ""
# A Secret whose key url holds the valkey://, valkeys://, redis:// or rediss:// URL, password included.
stateSecret: ""

imagePullSecrets: []
replicas: 3

# The server answers to publicURL's host, to its Service's names in this domain, and to serverNames.
clusterDomain: cluster.local
serverNames: []

# auto takes KVM where the pod has it, and otherwise emulates. gvisor is about ten times faster than that,
# and needs Linux 6.3, containerd 2.0 or CRI-O 1.25, and volumes that allow idmapped mounts.
driver: auto
kvm:
  # The resource by which a device plugin offers /dev/kvm, such as devices.kubevirt.io/kvm.
  resource: ""
  # The number of the group that owns /dev/kvm on the nodes, unless everyone may open it.
  group: null

# cofferdam.toml. The chart itself sets http, behind_proxy, public_url, server_name, state, peer_url and driver.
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
  # Without one, the cluster must have a default StorageClass.
  storageClass: null
# Snapshots and the boxes' disks, which are made again when a pod starts.
cache:
  size: 10Gi

# Boxes are made in user namespaces, which a runtime's default filter forbids, so the server
# loads a filter on itself. To have the runtime add deploy/seccomp.json from the nodes, use
# {type: Localhost, localhostProfile: PATH}.
seccompProfile:
  type: Unconfined
# A runtime's default profile forbids mounts, and nodes with Ubuntu 24.04 or later refuse user
# namespaces to a pod that has none. Load deploy/apparmor on those, and use
# {type: Localhost, localhostProfile: cofferdam-container}.
appArmorProfile:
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
  # Where port 53 is open, besides kube-system. NodeLocal DNSCache and Cloud DNS answer on the
  # node, at a link-local address or at the DNS Service's own, which no selector matches.
  # 34.118.224.0/20 is where GKE puts Services.
  resolvers: [169.254.0.0/16, 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16, 34.118.224.0/20, "fc00::/7"]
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
