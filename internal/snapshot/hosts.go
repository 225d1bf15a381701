package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// hostListPeriod is how long the agent keeps a host list. The plugin keeps it twice
// as long, so that no ADD has to make one while the agent runs.
const hostListPeriod = 5 * time.Minute

// ErrHostList is wrapped by the error of a failure to list the Nodes, if no earlier list will do.
var ErrHostList = errors.New("cannot find the Nodes' addresses")

// A HostList is the addresses in use that a snapshot's Node and pools do not
// tell of. It costs too much to make at each refresh, so snapshots pass it on.
type HostList struct {
	Hosts cluster.Hosts `json:"hosts,omitempty"`
	// Server and Subnets are what was looked into.
	Server  string         `json:"server,omitempty"`
	Subnets []netip.Prefix `json:"subnets,omitempty"`
	Taken   alloc.Instant  `json:"taken,omitzero"`
}

// Hosts returns the addresses of Nodes and of the API server that the node knows of.
func (s Snapshot) Hosts() cluster.Hosts {
	return cluster.JoinHosts(cluster.HostsOf([]cluster.Node{s.Node}, nil), s.HostList.Hosts, cluster.PublishedHosts(s.Pools))
}

// hostListOf returns the host list of a source that has every Node at hand.
func hostListOf(s Snapshot, nodes []cluster.Node) HostList {
	parsed, _ := s.Node.Parse() // An unreadable podCIDR gives no addresses.
	return HostList{Hosts: cluster.HostsOf(nodes, nil).InAny(append(cluster.SubnetsOf(s.Pools...), parsed.PodCIDRs...))}
}

// withHostList completes a snapshot with the last one's host list, or with a new
// one if that is older than maxAge.
func (a *API) withHostList(ctx context.Context, s Snapshot, maxAge time.Duration) (Snapshot, error) {
	if cached := a.Cached().Snapshot; cached != nil {
		s.HostList = cached.HostList
	}
	config, err := a.kubeconfig()
	if err != nil {
		return s, nil //nolint:nilerr // The agent's pod need not see the plugin's kubeconfig.
	}
	list := HostList{Server: config.Host, Subnets: sharedSubnets(s), Taken: a.now()}
	sameScope := list.Server == s.HostList.Server && slices.Equal(list.Subnets, s.HostList.Subnets)
	if age, sameBoot := list.Taken.Since(s.HostList.Taken); sameScope && sameBoot && age < maxAge {
		return s, nil
	}

	var nodes []cluster.Node
	if len(list.Subnets) > 0 {
		_, isKubelet := kube.KubeletName(config)
		nodes, err = a.otherNodes(ctx, isKubelet, list.Subnets)
	}
	switch {
	case err == nil:
		list.Hosts = cluster.JoinHosts(cluster.HostsOf(nodes, nil).InAny(list.Subnets), serverHosts(ctx, config, s.HostList))
	case sameScope:
		a.log.Warn("cannot list the Nodes, so the last list still says which addresses they have", slog.String("error", err.Error()))
		list.Hosts = s.HostList.Hosts
	default:
		return Snapshot{}, fmt.Errorf("%w in %s: %w", ErrHostList, list.Subnets, err)
	}
	s.HostList = list
	return s, nil
}

// serverHosts keeps the last host list's answer while the server's name does not resolve.
func serverHosts(ctx context.Context, config *rest.Config, last HostList) cluster.Hosts {
	if addrs := kube.ServerAddresses(ctx, config); len(addrs) > 0 || last.Server != config.Host {
		return cluster.HostsOf(nil, addrs)
	}
	return slices.DeleteFunc(slices.Clone(last.Hosts), func(h cluster.Host) bool { return !h.APIServer })
}

// otherNodes returns none if the credential may not list them. Refusing all
// addresses for that would stop a flat pool that excludes its Nodes by hand.
func (a *API) otherNodes(ctx context.Context, isKubelet bool, subnets []netip.Prefix) ([]cluster.Node, error) {
	if !isKubelet {
		client, err := a.Client()
		if err != nil {
			return nil, err
		}
		if nodes, err := client.CachedNodes(ctx); !kube.HasStatus(err, http.StatusForbidden) {
			return nodes, err
		}
	}
	a.log.Warn("a pool shares a subnet with this node, whose credential may not list the other Nodes; "+
		"exclude their addresses in the pool, or run ippoolctl controller --status-only", slog.Any("subnets", subnets))
	return nil, nil
}

// sharedSubnets returns the subnets with blocks or retained addresses that contain this
// node, and so probably other Nodes. It leaves out the pools whose status lists those.
func sharedSubnets(s Snapshot) (shared []netip.Prefix) {
	for _, pool := range s.Pools {
		if cluster.HasCurrentNodeAddresses(pool, time.Now()) || !cluster.HasBlocks(pool) && !cluster.Retains(pool) {
			continue
		}
		for _, subnet := range cluster.SubnetsOf(pool) {
			if slices.ContainsFunc(s.Node.Addresses, subnet.Contains) {
				shared = append(shared, subnet)
			}
		}
	}
	slices.SortFunc(shared, netip.Prefix.Compare)
	return slices.Compact(shared)
}
