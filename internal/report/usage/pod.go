package usage

import (
	"encoding/json"
	"net/netip"
	"slices"
)

// maxPodAddresses bounds what is kept of a Pod, whose author can write its annotations.
const maxPodAddresses = 32

// A Pod has only the fields that are needed, as there may be 150,000.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"pod"`
	Node      string `json:"node"`
	// Addresses are those of status.podIPs, and then those of Multus's other
	// networks. A finished pod has none, nor has one on the host's network.
	Addresses []netip.Addr `json:"-"`
	// Primary is how many of them are from status.podIPs.
	Primary int `json:"-"`
}

// WirePod is the fields of a v1 Pod's JSON that a [Pod] is made from.
type WirePod struct {
	Metadata struct {
		Namespace, Name, ResourceVersion string
		Annotations                      struct {
			NetworkStatus string `json:"k8s.v1.cni.cncf.io/network-status"`
		}
	}
	Spec struct {
		NodeName    string
		HostNetwork bool
	}
	Status struct {
		Phase  string
		PodIPs []struct{ IP string }
	}
}

// Identity lets a watch's cache decode a Pod in one pass.
func (w WirePod) Identity() (namespace, name, resourceVersion string) {
	return w.Metadata.Namespace, w.Metadata.Name, w.Metadata.ResourceVersion
}

// Pod converts w.
func (w WirePod) Pod() Pod {
	pod := Pod{Namespace: w.Metadata.Namespace, Name: w.Metadata.Name, Node: w.Spec.NodeName}
	if w.Spec.HostNetwork || w.Status.Phase == "Succeeded" || w.Status.Phase == "Failed" {
		return pod
	}
	for _, entry := range w.Status.PodIPs {
		pod.Addresses = appendAddresses(pod.Addresses, entry.IP)
	}
	pod.Primary = len(pod.Addresses)

	// A list without the pod's own address was not written for this sandbox:
	// it may have come with a copied manifest.
	var listed []netip.Addr
	for _, network := range parseNetworkStatus(w.Metadata.Annotations.NetworkStatus) {
		listed = appendAddresses(listed, network.IPs...)
	}
	if slices.ContainsFunc(pod.Addresses, func(own netip.Addr) bool { return slices.Contains(listed, own) }) {
		others := slices.DeleteFunc(listed, func(a netip.Addr) bool { return slices.Contains(pod.Addresses, a) })
		pod.Addresses = slices.Concat(pod.Addresses, others)
	}
	return pod
}

// A networkStatus is one entry of the annotation in which Multus lists a Pod's networks.
type networkStatus struct {
	Name, Interface string
	IPs             []string
}

// parseNetworkStatus returns nothing for a malformed annotation.
func parseNetworkStatus(annotation string) []networkStatus {
	if annotation == "" {
		return nil
	}
	var networks []networkStatus
	if json.Unmarshal([]byte(annotation), &networks) != nil {
		return nil
	}
	return networks
}

// NetworkOf returns the network and interface on which a Pod has an address.
// They are empty unless Multus has put them in its annotations.
func NetworkOf(annotations map[string]string, addr netip.Addr) (name, ifName string) {
	for _, network := range parseNetworkStatus(annotations["k8s.v1.cni.cncf.io/network-status"]) {
		if slices.Contains(appendAddresses(nil, network.IPs...), addr) {
			return network.Name, network.Interface
		}
	}
	return "", ""
}

// appendAddresses skips malformed and repeated ones.
func appendAddresses(addresses []netip.Addr, texts ...string) []netip.Addr {
	for _, text := range texts {
		addr, err := netip.ParseAddr(text)
		if addr = addr.Unmap().WithZone(""); err == nil && len(addresses) < maxPodAddresses && !slices.Contains(addresses, addr) {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}
