package cluster

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// minPodCIDRHostBits leaves a podCIDR room for a gateway and a pod.
const minPodCIDRHostBits = 2

// maxNodeAddresses bounds what one Node can take from the pools, as a node
// writes its own status.
const maxNodeAddresses = 8

// TaintOutOfService is an operator's word that a Node's machine is off.
const TaintOutOfService = "node.kubernetes.io/out-of-service"

// IsExhaustedTaint reports whether a taint is the one that the controller keeps
// on a full node. A taint with that key and another effect is an operator's own.
func IsExhaustedTaint(key, effect string) bool {
	return key == v1alpha1.TaintExhausted && effect == "NoSchedule"
}

// Node is a Kubernetes Node. Its podCIDRs stay text until [Node.Parse], so
// that a bad one harms only that node.
type Node struct {
	Name     string            `json:"name"`
	UID      string            `json:"uid,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	PodCIDRs []string          `json:"podCIDRs,omitempty"`
	// BootID is that of the machine on which the Node's kubelet runs.
	BootID string `json:"bootID,omitempty"`
	// Addresses are the first of its InternalIPs and ExternalIPs.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// OutOfService says that the Node has [TaintOutOfService].
	OutOfService bool `json:"outOfService,omitempty"`
	// Exhausted says that it has [v1alpha1.TaintExhausted]. Only the controller needs that.
	Exhausted bool `json:"-"`
}

// Parse checks the form and families of the node's podCIDRs. Having none is no
// error.
func (n Node) Parse() (selector.Node, error) {
	node := selector.Node{Name: n.Name, Labels: n.Labels}
	if len(n.PodCIDRs) == 0 {
		return node, nil
	}
	cidrs, err := podsubnet.Parse(strings.Join(n.PodCIDRs, ","))
	if err != nil {
		return selector.Node{}, fmt.Errorf("spec.podCIDRs: %w", err)
	}
	for _, cidr := range cidrs {
		if longest := cidr.Addr().BitLen() - minPodCIDRHostBits; cidr.Bits() > longest {
			return selector.Node{}, fmt.Errorf("spec.podCIDRs: %s has no room for a gateway and a pod; give the node a /%d or larger", cidr, longest)
		}
	}
	node.PodCIDRs = cidrs
	return node, nil
}

// WireNode is the few fields of a v1 Node's JSON that matter here. The full
// type, in k8s.io/api, would slow the start of every plugin call.
type WireNode struct {
	Metadata struct {
		Name   string            `json:"name"`
		UID    string            `json:"uid"`
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec struct {
		PodCIDR  string   `json:"podCIDR"`
		PodCIDRs []string `json:"podCIDRs"`
		Taints   []struct {
			Key    string `json:"key"`
			Effect string `json:"effect"`
		} `json:"taints"`
	} `json:"spec"`
	Status struct {
		Addresses []struct {
			Type    string `json:"type"`
			Address string `json:"address"`
		} `json:"addresses"`
		NodeInfo struct {
			BootID string `json:"bootID"`
		} `json:"nodeInfo"`
	} `json:"status"`
}

// Node converts w. Nodes from before dual stack have only spec.podCIDR.
func (w WireNode) Node() Node {
	n := Node{Name: w.Metadata.Name, UID: w.Metadata.UID, Labels: w.Metadata.Labels, PodCIDRs: w.Spec.PodCIDRs, BootID: w.Status.NodeInfo.BootID}
	if len(n.PodCIDRs) == 0 && w.Spec.PodCIDR != "" {
		n.PodCIDRs = []string{w.Spec.PodCIDR}
	}
	for _, taint := range w.Spec.Taints {
		n.OutOfService = n.OutOfService || taint.Key == TaintOutOfService
		n.Exhausted = n.Exhausted || IsExhaustedTaint(taint.Key, taint.Effect)
	}
	for _, a := range w.Status.Addresses {
		addr, err := netip.ParseAddr(a.Address)
		if err == nil && (a.Type == "InternalIP" || a.Type == "ExternalIP") && len(n.Addresses) < maxNodeAddresses {
			n.Addresses = append(n.Addresses, addr.Unmap().WithZone(""))
		}
	}
	return n
}
