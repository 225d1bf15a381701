package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/ippool-ipam/ippool-ipam/internal/block"
	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/lease/liveness"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/plan"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// fetchSnapshot reads the cluster as the plugin would, with credentials that need not
// be on disk yet.
func fetchSnapshot(ctx context.Context, conf *netconf.Config, client *kube.Client) (snapshot.Snapshot, error) {
	api := snapshot.NewAPI(conf, liveness.Here().Now, slog.New(slog.DiscardHandler))
	api.Client = func() (*kube.Client, error) { return client, nil }
	return api.Fetch(ctx)
}

// injectRanges gives the network the ranges that flannel would, and reports
// whether they are known. Until then the Node's podCIDRs stand in for them.
func injectRanges(network conflist.Network) (known bool) {
	if network.Main.SubnetFile == "" {
		return true
	}
	sets, err := network.Main.FlannelRanges()
	network.Config.RangeSets = sets
	return err == nil
}

// A poolsError is the failure of a dry run that only a change to the pools would fix.
type poolsError struct{ error }

// A settingsError reports a node that contradicts the network's settings,
// whatever the pools are.
type settingsError struct{ error }

// dryRunAdd goes as far as an ADD does before it takes an address, and says
// where that would come from. Pools that are merely full pass.
func dryRunAdd(conf *netconf.Config, snap snapshot.Snapshot) (selection string, warnings []string, err error) {
	selection, warnings, err = firstSource(conf, snap)
	if err != nil && poolsAreAtFault(*conf, snap) {
		err = poolsError{err}
	}
	return selection, warnings, err
}

// poolsAreAtFault repeats a failed dry run without the pools, to see if they are the cause.
func poolsAreAtFault(conf netconf.Config, snap snapshot.Snapshot) bool {
	withoutPools := snap
	withoutPools.Pools = nil
	if _, _, err := firstSource(&conf, withoutPools); !awaitsPodCIDR(err) {
		return err == nil
	}
	// The controller may yet cut a podCIDR from a pool, whatever podSubnet says.
	conf.PodSubnet, conf.NoPodSubnet = nil, true
	_, _, err := firstSource(&conf, snap)
	return err != nil && !awaitsPodCIDR(err)
}

func awaitsPodCIDR(err error) bool {
	shortage, ok := errors.AsType[*plan.ShortageError](err)
	return ok && shortage.Shortage() == plan.NotYet
}

func firstSource(conf *netconf.Config, snap snapshot.Snapshot) (selection string, warnings []string, err error) {
	node, err := plan.NewPlanner(conf, snap.Pools).Node(snap.Node)
	if err != nil {
		return "", nil, settingsError{err}
	}
	local, err := block.Local(conf, snap)
	if err != nil {
		return "", nil, err
	}
	// A node may be set aside for the pods of some namespaces.
	var firstErr error
	for _, pod := range plan.PodKinds(snap.Pools, conf.Name) {
		if pod.Network != conf.Name {
			continue
		}
		step, err := node.BriefPlan(pod, local).Search().Next()
		if err == nil {
			return describe(node.Name, pod, step), node.Plan(pod, local).Warnings, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return "", nil, firstErr
}

func describe(node string, pod selector.Workload, step plan.Step) string {
	places := map[string][]string{} // by pool
	for _, need := range step.Needs {
		for _, r := range need.Ranges {
			// A node may hold many blocks, so their subnet stands for them all.
			isBlock := slices.ContainsFunc(need.Claimable, func(s selector.Subnet) bool { return s.Pool == r.Pool && plan.Within(r.Subnet, s.CIDR) })
			if !isBlock {
				places[r.Pool] = append(places[r.Pool], r.Subnet.String())
			}
		}
		for _, s := range need.Claimable {
			places[s.Pool] = append(places[s.Pool], "blocks of "+s.CIDR.String())
		}
		for _, s := range need.Retained {
			places[s.Pool] = append(places[s.Pool], s.CIDR.String()+" (retained)")
		}
	}
	var sources []string
	for _, pool := range slices.Sorted(maps.Keys(places)) {
		sources = append(sources, fmt.Sprintf("pool %q in %s", pool, strings.Join(slices.Compact(places[pool]), " and in ")))
	}
	pods := "pods"
	if pod.Namespace != "" {
		pods = fmt.Sprintf("only pods of namespaces such as %q", pod.Namespace)
	} else if pod != (selector.Workload{Pod: pod.Pod}) {
		pods = "only pods that a namespaceSelector or podSelector matches"
	}
	return fmt.Sprintf("on node %q, %s get addresses from %s", node, pods, strings.Join(sources, ", "))
}
