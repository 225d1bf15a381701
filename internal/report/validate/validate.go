// Package validate finds what would go wrong with a cluster's addresses, in
// its settings, its CNI configurations, its pools and its nodes.
package validate

import (
	"net/netip"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/manifest"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// A Report is the outcome of a check.
type Report struct {
	PodSubnets []Capacity   `json:"podSubnets"`
	Checked    Checked      `json:"checked"`
	Findings   finding.List `json:"findings"`
}

// Checked counts what was looked at.
type Checked struct {
	ClusterConfigs int `json:"clusterConfigs"`
	Networks       int `json:"networks"`
	Nodes          int `json:"nodes"`
	Pools          int `json:"pools"`
	Blocks         int `json:"blocks"`
}

// A checker gathers a Report, and what the later checks need of the earlier.
type checker struct {
	Report
	// The cluster's subnets, from the first part of the input that has them.
	podSubnet, serviceSubnet []netip.Prefix
	// noPodCIDRs says that Kubernetes is known not to assign any.
	noPodCIDRs bool
	// conf is the first network that draws on Kubernetes, or nil.
	conf *netconf.Config
	// injected says that its ranges are added at run time.
	injected bool
	// embedded are the networks inside manifests.
	embedded []conflist.Found
	// attached are those of NetworkAttachmentDefinitions that draw on Kubernetes, by name.
	attached map[string]*netconf.Config
}

// Check runs every check that the input allows.
func Check(in Input) Report {
	c := checker{Report: Report{PodSubnets: []Capacity{}}, attached: map[string]*netconf.Config{}}
	var readable []manifest.File
	for _, file := range in.Files.Manifests {
		if err := c.readConfigs(file); err != nil {
			c.Findings.Add(finding.Error, finding.Unreadable, "", "%v", err)
		} else {
			readable = append(readable, file)
		}
	}
	inFiles := c.Checked.ClusterConfigs > 0
	for _, config := range in.Configs {
		c.checkConfig(config)
	}
	if len(in.discovered.ServiceSubnet) > 0 && !inFiles {
		c.serviceSubnet = in.discovered.ServiceSubnet
	}
	var confs []*netconf.Config
	for _, network := range slices.Concat(in.Networks, in.Files.Networks, c.embedded) {
		c.checkNetwork(network)
		confs = append(confs, network.Config)
	}

	applied, err := manifest.Parse(readable, manifest.Options{CCENodeMaskSize: in.CCENodeMaskSize})
	if err != nil {
		c.Findings.Add(finding.Error, finding.Unreadable, "", "%v", err)
	}
	objects := report.Overlay(in.Live, applied)
	c.checkCluster(objects, in.discovered)
	c.checkReleases(in.releases, objects)
	c.Findings = append(c.Findings, report.CheckDataDirs(confs, objects)...)
	if settings := in.cceSettings(); settings != nil {
		c.checkCCE(append(ccePoolsIn(readable), in.ccePools...), *settings)
	}

	if c.Checked == (Checked{}) && c.Findings.Count(finding.Error) == 0 {
		c.Findings.Add(finding.Error, finding.Unchecked, "", "found nothing to check: no Node, pool, block, ClusterConfiguration, kind Cluster or network that uses ippool-ipam")
	}
	c.Findings = c.Findings.Sorted()
	return c.Report
}

// readConfigs checks the cluster configurations in a file, and collects its
// networks. It fails if the file is malformed.
func (c *checker) readConfigs(file manifest.File) error {
	for doc, err := range manifest.Documents(file) {
		if err != nil {
			return err
		}
		config, ok, err := clusterconfig.Read(doc)
		if err != nil {
			return err
		}
		if ok {
			c.checkConfig(config)
		}
		if err := c.readEmbedded(doc); err != nil {
			return err
		}
	}
	return nil
}

// warnOfServices warns that something takes in Service addresses.
func (c *checker) warnOfServices(subject, what string, subnet netip.Prefix, services []netip.Prefix, fix string) {
	for _, service := range services {
		if service.Overlaps(subnet) {
			c.Findings.Add(finding.Warning, finding.ServiceOverlap, subject, "%s %s overlaps the service subnet %s; %s", what, subnet, service, fix)
		}
	}
}
