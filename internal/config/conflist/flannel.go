package conflist

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/textfile"
)

// FlannelRanges returns the ranges that flannel injects on this node.
func (m Main) FlannelRanges() ([]netconf.RangeSet, error) {
	subnets, err := m.readSubnetFile("FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET")
	var sets []netconf.RangeSet
	for _, subnet := range subnets {
		sets = append(sets, netconf.RangeSet{netconf.WholeSubnet(subnet)})
	}
	return sets, err
}

// FlannelNetworks returns what flannel takes for the cluster's pod subnet.
func (m Main) FlannelNetworks() ([]netip.Prefix, error) {
	return m.readSubnetFile("FLANNEL_NETWORK", "FLANNEL_IPV6_NETWORK")
}

func (m Main) readSubnetFile(keys ...string) (subnets []netip.Prefix, err error) {
	data, err := textfile.Read(m.SubnetFile, maxSize)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		key, values, _ := strings.Cut(strings.TrimSpace(line), "=")
		if !slices.Contains(keys, key) {
			continue
		}
		for value := range strings.SplitSeq(values, ",") {
			subnet, err := netip.ParsePrefix(value)
			if err != nil {
				return nil, fmt.Errorf("%q: %s: %w", m.SubnetFile, key, err)
			}
			subnets = append(subnets, subnet.Masked())
		}
	}
	if len(subnets) == 0 {
		return nil, fmt.Errorf("%q names no subnet", m.SubnetFile)
	}
	return subnets, nil
}

// AnnotationsAdvice gives the drawback of having the annotations capability under
// flannel, or of lacking it. It is empty for any other main plugin.
func (m Main) AnnotationsAdvice() string {
	switch {
	case m.SubnetFile == "":
		return ""
	case m.Annotations:
		return fmt.Sprintf("flannel writes every pod's annotations to the runtime's log; unless pods request addresses by annotation, remove its capability %q", AnnotationsCapability)
	}
	return fmt.Sprintf("requests by annotation are ignored under flannel if the Pod cannot be read; add the capability %q to its ConfigMap if it may log annotations", AnnotationsCapability)
}
