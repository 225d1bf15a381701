package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/usage"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// completionTimeout is as long as anyone waits after pressing Tab.
const completionTimeout = 3 * time.Second

// An offerFunc lists the completions of what has been typed. A shell has no
// place for an error, so it returns whatever it could read.
type offerFunc func(ctx context.Context, live report.Cluster, typed string) []string

func complete(cmd *cobra.Command, flag string, fn cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, fn))
}

// completion completes from kubectl's cluster, until the command has its one argument.
func (c *clusterFlags) completion(offer offerFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		live, err := c.kubectlCluster(nil)
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		offers := offer(ctx, live, typed)
		slices.Sort(offers)
		if len(offers) > 0 && strings.HasSuffix(offers[0], "/") { // A pod's name is to follow.
			return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

func offerNodes(ctx context.Context, live report.Cluster, _ string) (names []string) {
	nodes, _ := live.Client.Nodes(ctx)
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}

func offerPools(ctx context.Context, live report.Cluster, _ string) (names []string) {
	pools, _ := live.Client.Pools(ctx, live.CCE)
	for _, pool := range pools {
		names = append(names, pool.Name)
	}
	return append(names, selector.DefaultPool)
}

func offerAddresses(ctx context.Context, live report.Cluster, typed string) (offers []string) {
	pods, _ := usage.ReadPods(ctx, live.Client, "", nil)
	for _, pod := range pods {
		for _, addr := range pod.Addresses {
			if strings.HasPrefix(addr.String(), typed) {
				offers = append(offers, cobra.CompletionWithDesc(addr.String(), pod.Namespace+"/"+pod.Name))
			}
		}
	}
	return offers
}

// offerPods offers the namespaces first, as a cluster may have too many pods to list.
func (f *explainFlags) offerPods(ctx context.Context, live report.Cluster, typed string) (offers []string) {
	given := f.question.Pod.Namespace
	switch namespace, _, qualified := strings.Cut(typed, "/"); {
	case qualified:
		offers, _ = live.Client.Keys(ctx, kube.PodMetadata.In(namespace))
	case given != "":
		offers, _ = live.Client.Keys(ctx, kube.PodMetadata.In(given))
		for i := range offers {
			offers[i] = strings.TrimPrefix(offers[i], given+"/")
		}
	default:
		offers, _ = live.Client.Keys(ctx, kube.Namespaces)
		for i := range offers {
			offers[i] += "/"
		}
	}
	return offers
}
