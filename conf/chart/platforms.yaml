# The settings of each "platform". What a platform leaves out is taken from standard.
standard:
  bin: /opt/cni/bin
  conf: /etc/cni/net.d
  data: /var/lib/cni/networks
  switchOnly: false
  extraHostPaths: []
debian:
  bin: /usr/lib/cni
gke:
  bin: /home/kubernetes/bin
k3s:
  bin: /var/lib/rancher/k3s/data/cni
  conf: /var/lib/rancher/k3s/agent/etc/cni/net.d
  # k3s writes the network itself, and has no DaemonSet that shows it.
  switchOnly: true
  # Its plugins are links into this directory.
  extraHostPaths: [{path: /var/lib/rancher/k3s/data, readOnly: true}]
kind:
  data: /run/cni-ipam-state
