// Package podsubnet checks a cluster's pod subnet by kubeadm's rules, and says
// how many nodes and pods fit into it. It does no I/O.
package podsubnet

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

const (
	defaultMaskIPv4 = 24
	defaultMaskIPv6 = 64

	// minAddresses is kubeadm's figure; minHostBits is the least that gives it.
	minAddresses = 14
	minHostBits  = 4

	// maxMaskGap bounds the bitmap of nodes that the controller-manager keeps.
	maxMaskGap = 16
)

// Rule names one of the checks.
type Rule string

// The rules.
const (
	RuleParse           Rule = "parse"             // every part is a CIDR
	RuleFamilies        Rule = "families"          // there is at most one CIDR of each family
	RuleNodeMask        Rule = "node-mask"         // the node mask is a prefix length of the family
	RuleTooSmall        Rule = "too-small"         // the subnet has at least 14 addresses
	RuleSmallerThanNode Rule = "smaller-than-node" // the subnet holds at least one node
	RuleMaskGap         Rule = "mask-gap"          // the subnet holds at most 65,536 nodes
	RuleSiteLocal       Rule = "site-local"        // fec0::/10 is deprecated; only a warning
)

// IsSize reports whether r limits the size of a subnet. A cluster that kubeadm
// did not build may break such a rule and still work.
func (r Rule) IsSize() bool {
	return r == RuleTooSmall || r == RuleSmallerThanNode || r == RuleMaskGap
}

// Finding is one broken rule.
type Finding struct {
	Rule    Rule   `json:"rule"`
	Warning bool   `json:"warning,omitempty"` // the subnet passes nonetheless
	Message string `json:"message"`           // the numbers and the fix
}

func violation(rule Rule, format string, args ...any) Finding {
	return Finding{Rule: rule, Message: fmt.Sprintf(format, args...)}
}

// NodeMasks are the prefix lengths of each node's podCIDRs. Zero stands for
// the default: 24 for IPv4 and 64 for IPv6.
type NodeMasks struct {
	IPv4, IPv6 int
}

// For returns the node mask that applies to subnet.
func (m NodeMasks) For(subnet netip.Prefix) int {
	if subnet.Addr().Is4() {
		return cmp.Or(m.IPv4, defaultMaskIPv4)
	}
	return cmp.Or(m.IPv6, defaultMaskIPv6)
}

// Report is the result of [Check].
type Report struct {
	Subnets  []netip.Prefix `json:"subnets"` // those that are readable, masked
	Findings []Finding      `json:"findings,omitempty"`
}

// Err returns the findings that are not warnings as an error of one line, or
// nil if the pod subnet passes.
func (r Report) Err() error {
	var messages []string
	for _, f := range r.Findings {
		if !f.Warning {
			messages = append(messages, f.Message)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return errors.New(strings.Join(messages, "; also, "))
}

// Check applies every rule to podSubnet, which is spelled as for [Parse].
func Check(podSubnet string, masks NodeMasks) Report {
	subnets, findings := parseList(podSubnet)
	for _, subnet := range subnets {
		findings = append(findings, CheckPrefix(subnet, masks.For(subnet))...)
	}
	return Report{Subnets: subnets, Findings: findings}
}

// CheckPrefix applies the rules for a single subnet, of which each node gets a
// part with the prefix length nodeMask. Zero stands for the default mask.
func CheckPrefix(subnet netip.Prefix, nodeMask int) []Finding {
	nodeMask = cmp.Or(nodeMask, NodeMasks{}.For(subnet))
	bits, width := subnet.Bits(), subnet.Addr().BitLen()

	var findings []Finding
	switch {
	case width-bits < minHostBits:
		findings = append(findings, violation(RuleTooSmall,
			"%s has only %d of the %d addresses needed; use a /%d or larger",
			subnet, 1<<(width-bits), minAddresses, width-minHostBits))
	case bits == 0:
		// kubeadm counts no addresses in a /0, and refuses it under this rule.
		findings = append(findings, violation(RuleTooSmall,
			"%s is the whole address space, not a subnet; use a private range", subnet))
	}
	switch {
	case nodeMask < 0 || nodeMask > width:
		findings = append(findings, violation(RuleNodeMask,
			"the node mask /%d does not exist in the family of %s; use one from /%d to /%d",
			nodeMask, subnet, bits, min(bits+maxMaskGap, width)))
	case nodeMask < bits:
		findings = append(findings, violation(RuleSmallerThanNode,
			"%s is smaller than one node's /%d; use a /%[2]d or larger, or a node mask of at least %d",
			subnet, nodeMask, bits))
	case nodeMask-bits > maxMaskGap:
		findings = append(findings, violation(RuleMaskGap,
			"%s is %d bits shorter than a node's /%d (the limit is %d); use a /%d or smaller, or a node mask of at most %d",
			subnet, nodeMask-bits, nodeMask, maxMaskGap, nodeMask-maxMaskGap, bits+maxMaskGap))
	}
	if siteLocal := netip.MustParsePrefix("fec0::/10"); siteLocal.Contains(subnet.Addr()) {
		findings = append(findings, Finding{
			Rule:    RuleSiteLocal,
			Warning: true,
			Message: fmt.Sprintf("%s is in the deprecated site-local range %s; prefer a subnet of fd00::/8", subnet, siteLocal),
		})
	}
	return findings
}
