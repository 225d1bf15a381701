package validate

import (
	"net/netip"

	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
)

// Capacity is how much fits into a pod subnet that passes the rules.
type Capacity struct {
	Origin      string       `json:"origin,omitempty"` // the file or setting that names the subnet
	Subnet      netip.Prefix `json:"subnet"`
	NodeMask    int          `json:"nodeMask"`
	Nodes       uint64       `json:"nodes"`
	PodsPerNode uint64       `json:"podsPerNode"` // stops at 2^64 - 1
}

func (c *checker) checkConfig(config clusterconfig.Config) {
	c.Checked.ClusterConfigs++
	for _, doubt := range config.Warnings {
		c.Findings.Add(finding.Warning, finding.ClusterConfig, config.Origin, "%s", doubt)
	}
	var services []netip.Prefix
	if config.ServiceSubnet != "" {
		var err error
		if services, err = podsubnet.Parse(config.ServiceSubnet); err != nil {
			c.Findings.Add(finding.Error, finding.ClusterConfig, config.Origin, "serviceSubnet: %v", err)
		}
	}
	subnets := c.checkPodSubnet(config)
	for _, subnet := range subnets {
		c.warnOfServices(config.Origin, "the pod subnet", subnet, services, "move one of them")
	}
	if c.Checked.ClusterConfigs == 1 {
		c.podSubnet, c.serviceSubnet, c.noPodCIDRs = subnets, services, config.NoAllocation
	}
}

// checkPodSubnet returns the subnets from which Kubernetes assigns podCIDRs.
func (c *checker) checkPodSubnet(config clusterconfig.Config) []netip.Prefix {
	text := config.EffectivePodSubnet()
	if text == "" {
		if !config.NoAllocation {
			c.Findings.Add(finding.Warning, finding.PodSubnet, config.Origin,
				"there is no networking.podSubnet, so Kubernetes gives nodes no podCIDR; set it, or give every node a pool with a nodeMaskSize")
		}
		return nil
	}
	subnets := podsubnet.Check(text, config.Masks).Subnets
	masks := c.effectiveMasks(config, subnets)
	report := podsubnet.Check(text, masks)
	for _, f := range report.Findings {
		severity := finding.Error
		if f.Warning {
			severity = finding.Warning
		}
		c.Findings.Add(severity, finding.PodSubnet, config.Origin, "%s", f.Message)
	}
	if report.Err() != nil {
		return nil
	}
	if config.PodSubnet != "" && podsubnet.Check(config.PodSubnet, config.Masks).Err() != nil {
		c.Findings.Add(finding.Warning, finding.PodSubnet, config.Origin,
			"kubeadm will refuse this, as it reads only podSubnet and node-cidr-mask-size-ipv4 and -ipv6; use those instead")
	}
	if family := familyOf(subnets); config.IPFamily != "" && family != config.IPFamily {
		c.Findings.Add(finding.Error, finding.ClusterConfig, config.Origin, "networking.ipFamily is %s, but the pod subnet %s is %s; make them agree", config.IPFamily, text, family)
	}
	if config.NoAllocation {
		c.Findings.Add(finding.Note, finding.PodSubnet, config.Origin, "allocate-node-cidrs is false, so podCIDRs must come from elsewhere, such as ippoolctl controller")
		return nil
	}
	for _, subnet := range subnets {
		c.addCapacity(config, subnet, masks.For(subnet))
	}
	return subnets
}

// effectiveMasks follows the controller-manager, which obeys the plain flag
// that kubeadm's own check ignores, and will not start with some combinations.
func (c *checker) effectiveMasks(config clusterconfig.Config, subnets []netip.Prefix) podsubnet.NodeMasks {
	var refusal string
	switch family := familyOf(subnets); {
	case config.PlainMask != 0 && family == "dual":
		refusal = "node-cidr-mask-size in a dual-stack cluster; use node-cidr-mask-size-ipv4 and -ipv6"
	case config.PlainMask != 0 && config.Masks != podsubnet.NodeMasks{}:
		refusal = "node-cidr-mask-size beside node-cidr-mask-size-ipv4 or -ipv6; keep one"
	case config.PlainMask != 0:
		return podsubnet.NodeMasks{IPv4: config.PlainMask, IPv6: config.PlainMask}
	case config.Origin == "": // The masks are ippoolctl's own flags.
	case family == "ipv4" && config.Masks.IPv6 != 0, family == "ipv6" && config.Masks.IPv4 != 0:
		refusal = "a node mask for a family that the pod subnet lacks; remove it"
	}
	if refusal != "" {
		c.Findings.Add(finding.Error, finding.ClusterConfig, config.Origin, "kube-controller-manager refuses %s", refusal)
	}
	return config.Masks
}

// familyOf uses kind's words. It is empty for no subnets.
func familyOf(subnets []netip.Prefix) string {
	switch {
	case len(subnets) == 0:
		return ""
	case len(subnets) > 1:
		return "dual"
	case subnets[0].Addr().Is4():
		return "ipv4"
	}
	return "ipv6"
}

func (c *checker) addCapacity(config clusterconfig.Config, subnet netip.Prefix, mask int) {
	nodes, pods := podsubnet.Capacity(subnet, mask)
	c.PodSubnets = append(c.PodSubnets, Capacity{config.Origin, subnet, mask, nodes, pods})
	switch {
	case uint64(config.Nodes) > nodes:
		c.Findings.Add(finding.Error, finding.NodeCapacity, config.Origin,
			"the cluster has %d nodes, but %s has a /%d for only %d; use a larger subnet or a longer node mask", config.Nodes, subnet, mask, nodes)
	case nodes == 1:
		c.Findings.Add(finding.Warning, finding.NodeCapacity, config.Origin,
			"only one node fits: the first takes all of %s, and a second gets no podCIDR; use a larger subnet or a longer node mask than /%d", subnet, mask)
	}
	if pods == 0 {
		c.Findings.Add(finding.Warning, finding.NodeCapacity, config.Origin, "a /%d of %s has no room for a gateway and a pod; use a shorter node mask", mask, subnet)
	}
}
