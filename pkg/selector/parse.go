package selector

import (
	"fmt"
	"net/netip"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ippool-ipam/ippool-ipam/internal/iprange"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
)

// minRoutedHostBits leaves a routed block room for a gateway and a pod.
const minRoutedHostBits = 2

// parser fills in a pool from its spec, and collects every problem on the way.
type parser struct {
	*pool
	opts Options
}

func parsePool(source Pool, opts Options) *pool {
	p := parser{pool: &pool{Pool: source}, opts: opts}
	for _, problem := range source.Problems {
		p.report(problem)
	}
	if p.Name == DefaultPool {
		p.fail("metadata.name", "%q is reserved for each node's podCIDRs; rename the pool", p.Name)
	}
	p.parseSelector()
	p.parseNamespaces()
	p.namespaceSelector = p.parseCondition("spec.namespaceSelector", p.Spec.NamespaceSelector, "namespaces")
	p.podSelector = p.parseCondition("spec.podSelector", p.Spec.PodSelector, "pods")
	p.parseNetworks()
	p.parseRetain()
	p.parseSubnets()
	p.parseRoutes()
	if w := p.Spec.WhenFull; w != "" && w != v1alpha1.WhenFullFail && w != v1alpha1.WhenFullNextPriority {
		p.fail("spec.whenFull", "%q is unknown; use %s or %s", w, v1alpha1.WhenFullFail, v1alpha1.WhenFullNextPriority)
	}
	return p.pool
}

func (p parser) report(problem Problem) {
	problem.Pool = p.Name
	if problem.Warning || problem.Size && p.opts.RelaxSizeRules {
		problem.Warning = true
		p.warnings = append(p.warnings, problem)
	} else {
		p.faults = append(p.faults, problem)
	}
}

func (p parser) fail(field, format string, args ...any) {
	p.report(Problem{Field: field, Message: fmt.Sprintf(format, args...)})
}

func (p parser) warn(field, format string, args ...any) {
	p.report(Problem{Field: field, Message: fmt.Sprintf(format, args...), Warning: true})
}

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

func (p parser) parseSelector() {
	if c := p.parseCondition("spec.nodeSelector", p.Spec.NodeSelector, "nodes"); !c.unreadable {
		p.requirements = c.requirements
	}
}

func (p parser) parseCondition(field, text, resource string) condition {
	c, err := parseCondition(text)
	if err != nil {
		p.unreadable = true
		p.fail(field, "%q is not a label selector; to see why, try it with kubectl get %s -l", text, resource)
	}
	return c
}

func (p parser) parseNamespaces() {
	for i, name := range p.Spec.Namespaces {
		name = strings.TrimSpace(name)
		if len(validation.IsDNS1123Label(name)) > 0 {
			p.fail(item("spec.namespaces", i), "%q cannot be a namespace; give one name per item, of lower-case letters, digits and dashes", name)
		}
		p.namespaces = append(p.namespaces, name)
	}
}

func (p parser) parseNetworks() {
	for i, name := range p.Spec.Networks {
		name = strings.TrimSpace(name)
		if name == "" || strings.ContainsAny(name, "/, ") {
			p.fail(item("spec.networks", i), "%q cannot be a CNI network; give one per item, as in the name field of its configuration", name)
		}
		p.networks = append(p.networks, name)
	}
}

func (p parser) parseSubnets() {
	if len(p.Spec.Subnets) == 0 {
		p.warn("spec.subnets", "there are none, so the pool has no address to give; add one")
	}
	cidrs := make([]netip.Prefix, len(p.Spec.Subnets))
	for i, spec := range p.Spec.Subnets {
		field := item("spec.subnets", i)
		cidr, err := podsubnet.ParseCIDR(spec.CIDR)
		if err != nil {
			p.fail(field+".cidr", "%v", err)
			continue
		}
		cidrs[i] = cidr
		subnet := Subnet{
			Pool:          p.Name,
			CIDR:          cidr,
			NodeMaskSize:  int(spec.NodeMaskSize),
			Retained:      p.retains(),
			TakesRequests: p.retains() && (len(p.namespaces) > 0 || p.namespaceSelector.isSet()),
			Zone:          strings.TrimSpace(spec.Zone),
			ZoneAlias:     p.ZoneAliases[spec.Zone],
		}
		flat := strings.TrimSpace(spec.Gateway) != ""
		if flat {
			subnet.Gateway = p.parseGateway(field+".gateway", spec.Gateway, subnet)
		}
		if subnet.Retained {
			p.checkRetained(field, subnet)
		} else if subnet.NodeMaskSize != 0 {
			p.checkBlocks(field, subnet, flat)
		}
		p.subnets = append(p.subnets, subnet)
	}

	all := iprange.OfPrefixes(cidrs...)
	var excluded []netipx.IPRange
	for i, spec := range p.Spec.Subnets {
		if cidrs[i].IsValid() {
			excluded = append(excluded, p.parseExclude(item("spec.subnets", i)+".exclude", spec.Exclude, cidrs[i], all)...)
		}
	}
	p.excluded = iprange.Of(excluded...)
}

func (p parser) parseGateway(field, text string, s Subnet) netip.Addr {
	gateway, err := parseAddr(text)
	switch {
	case err != nil:
		p.fail(field, "%v", err)
	case s.inPodCIDR():
		p.fail(field, "it needs nodeMaskSize or retain; set one of them, or remove the gateway")
	case !s.CIDR.Contains(gateway):
		p.fail(field, "%s is outside %s; use an address inside it", gateway, s.CIDR)
	case gateway == s.CIDR.Addr(), gateway.Is4() && gateway == netipx.PrefixLastIP(s.CIDR):
		p.fail(field, "%s is the network or broadcast address of %s; use a host address", gateway, s.CIDR)
	}
	return gateway
}

// checkBlocks checks that s can be cut into blocks of its NodeMaskSize.
func (p parser) checkBlocks(field string, s Subnet, flat bool) {
	for _, f := range podsubnet.CheckPrefix(s.CIDR, s.NodeMaskSize) {
		problem := Problem{Field: field + ".nodeMaskSize", Message: f.Message, Warning: f.Warning}
		if f.Rule == podsubnet.RuleTooSmall || f.Rule == podsubnet.RuleSiteLocal {
			problem.Field = field + ".cidr"
		}
		// A block that is larger than its subnet is a fault even under relaxed rules.
		problem.Size = f.Rule.IsSize() && f.Rule != podsubnet.RuleSmallerThanNode
		p.report(problem)
	}
	width := s.CIDR.Addr().BitLen()
	if longest := width - minRoutedHostBits; !flat && s.NodeMaskSize > longest && s.NodeMaskSize <= width {
		p.fail(field+".nodeMaskSize", "a routed /%d has no room for a gateway and a pod; use %d or less, or set gateway for a flat segment", s.NodeMaskSize, longest)
	}
}

// parseExclude reads the exclusions written under cidr. all is every address
// of the pool's subnets.
func (p parser) parseExclude(field string, texts []string, cidr netip.Prefix, all iprange.Set) (excluded []netipx.IPRange) {
	for i, text := range texts {
		r, err := parseRange(text)
		switch {
		case err != nil:
			p.fail(item(field, i), "%v", err)
		case r.From().Is4() != cidr.Addr().Is4():
			p.fail(item(field, i), "%q is not of the IP family of %s; move it to a subnet of its own family", text, cidr)
		default:
			if !all.Overlaps(r) {
				p.warn(item(field, i), "%q is outside the pool's subnets; check it for a typing error", text)
			}
			excluded = append(excluded, r)
		}
	}
	return excluded
}

func (p parser) parseRoutes() {
	seen := map[Route]bool{}
	for i, spec := range p.Spec.Routes {
		field := item("spec.routes", i)
		dst, err := podsubnet.ParseCIDR(spec.Dst)
		if err != nil {
			p.fail(field+".dst", "%v", err)
			continue
		}
		route := Route{Pool: p.Name, Dst: dst}
		if strings.TrimSpace(spec.GW) != "" {
			if route.GW, err = parseAddr(spec.GW); err != nil {
				p.fail(field+".gw", "%v", err)
			} else if route.GW.Is4() != dst.Addr().Is4() {
				p.fail(field+".gw", "%s is not of the IP family of %s; change or remove it", route.GW, dst)
			}
		}
		if !seen[route] {
			p.routes, seen[route] = append(p.routes, route), true
		}
	}
}
