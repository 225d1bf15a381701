package explain

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/finding"
)

// ReadCluster sets the question's objects. It lists the Nodes only if the
// answer may depend on more than one.
func (q *Question) ReadCluster(ctx context.Context, c report.Cluster) (err error) {
	q.client = c.Client
	if q.Conf == nil {
		if q.discovered, err = c.Discover(ctx); err != nil {
			return err
		}
		c.CCE = q.discovered.CCE(c.CCE)
	}
	// What install makes of a hint at the pod subnet depends on every Node.
	judgesHints := q.discovered.Installed != nil && q.discovered.StatedPodSubnet() == nil
	if q.Node != "" && !q.IsWhatIf() && !judgesHints {
		// A missing Node is looked for among all, for a name that is close.
		if q.Objects, err = c.Read(ctx, q.Node); !errors.Is(err, kube.ErrNoNode) {
			return err
		}
	}
	q.Objects, err = c.Read(ctx, "")
	if q.Node != "" && kube.HasStatus(err, http.StatusForbidden) {
		q.Objects, err = c.Read(ctx, q.Node)
	}
	return err
}

// ReadNetwork sets the question's configuration and objects from a network on
// this machine. The question is then about this node, unless it names another
// or is a what-if and the network's credential may list Nodes.
func (q *Question) ReadNetwork(ctx context.Context, network report.Network) error {
	if err := network.Check(); err != nil {
		return fmt.Errorf("%q: %w", network.Path, err)
	}
	aboutCluster := q.Node != "" || q.IsWhatIf()
	if aboutCluster && !network.Config.UsesKubernetes() {
		return fmt.Errorf("network %q has only ranges, so nodes, labels and pools mean nothing to it", network.Config.Name)
	}
	here := network.ReadState(ctx)
	if here.Known && here.DryRun() == nil {
		return fmt.Errorf("network %q gets its ranges at run time, and no lease shows them yet", here.Conf.Name)
	}
	usable := here.Known && !here.Outdated
	aboutSelf := usable && (q.Node == "" || q.Node == here.Self.Name)

	if aboutCluster && (!aboutSelf || q.Node == "") {
		q.Conf = network.Config // without the ranges that are injected on this node alone
		c, err := report.ClusterOf(network.Config)
		if err == nil {
			err = q.ReadCluster(ctx, c)
		}
		if err == nil || !aboutSelf {
			if aboutSelf {
				q.Here = here
			}
			return err
		}
		here.Findings.Add(finding.Note, finding.Unchecked, "", "only this node was compared; pass --kubeconfig for the others: %v", err)
	}
	if !usable {
		return errors.New(here.Findings[0].Message)
	}
	q.Conf, q.Here, q.Objects, q.Node = here.Conf, here, here.Objects, here.Self.Name
	source, _ := report.ClusterOf(network.Config) // ReadState has reported a failure.
	q.client = source.Client
	return nil
}
