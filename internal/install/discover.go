package install

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// learnSubnets adds to settings the subnets that neither the operator nor the
// file has given, if the cluster knows them. network is the target as rendered
// with the settings so far.
func (j *job) learnSubnets(ctx context.Context, client *kube.Client, t target, network conflist.Network, node cluster.Node, settings Settings) error {
	lacks := func(key string) bool { return settings[key] == nil && !t.base.get(ipamKey(key)).Exists() }
	if !lacks("podSubnet") && !lacks("serviceSubnet") {
		return nil
	}
	live, err := clusterconfig.Discover(ctx, client)
	if err != nil {
		return err
	}
	if lacks("serviceSubnet") && len(live.ServiceSubnet) > 0 {
		settings.setText("serviceSubnet", commaList(live.ServiceSubnet))
	}
	if !lacks("podSubnet") {
		return nil
	}
	if network.Main.SubnetFile != "" {
		networks, err := network.Main.FlannelNetworks()
		if err != nil { // On a new node, and after a reboot, flannel has yet to write them.
			networks = t.last.subnets("podSubnet")
		}
		live.Hint(networks)
	}
	subnets, err := findPodSubnet(ctx, client, live, node)
	if err != nil {
		return err
	}
	// The plugin gives no address at all on a node that contradicts podSubnet.
	conf := *network.Config
	conf.PodSubnet = subnets
	_, misfit := plan.NewPlanner(&conf, nil).Node(node)
	ranges := slices.Concat(conf.RangeSets...)
	switch i := slices.IndexFunc(ranges, func(r netconf.Range) bool { return !plan.Within(r.Subnet, subnets...) }); {
	case subnets == nil:
		j.notef("%s", clusterconfig.UnknownPodSubnet)
	case i >= 0:
		j.notef("the network's range %s is outside the cluster's pod subnet %s, so the node claims no extra blocks; "+
			"to change that, drain the node and give the network the Node's podCIDRs as its ranges", ranges[i].Subnet, finding.Join(subnets))
	case misfit != nil:
		j.notef("the node claims no extra blocks, because it would refuse the cluster's pod subnet %s as ipam.podSubnet:\n%v", finding.Join(subnets), misfit)
	default:
		settings.setText("podSubnet", commaList(subnets))
	}
	return nil
}

// findPodSubnet lists the Nodes only if it has to check a hint. A kubelet may
// not list them, so it checks the hint against its own Node.
func findPodSubnet(ctx context.Context, client *kube.Client, live clusterconfig.Live, self cluster.Node) ([]netip.Prefix, error) {
	if stated := live.StatedPodSubnet(); stated != nil {
		return stated, nil
	}
	nodes, err := client.Nodes(ctx)
	if err != nil && !kube.HasStatus(err, http.StatusForbidden) {
		return nil, err
	}
	return live.PodSubnet(append(nodes, self)), nil
}

func commaList(subnets []netip.Prefix) string {
	texts := make([]string, len(subnets))
	for i, s := range subnets {
		texts[i] = s.String()
	}
	return strings.Join(texts, ",")
}
