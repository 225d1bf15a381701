package validate

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/clusterconfig"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cce"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
)

// Input is all that is to be checked, each part alone and against the others.
type Input struct {
	// Configs are from the command line or a live cluster. Those in Files go before them.
	Configs  []clusterconfig.Config
	Networks []conflist.Found
	Files    report.Files
	// Live is the cluster, if any, to which Files are to be applied.
	Live cluster.Objects
	// CCENodeMaskSize is for CCE's pools in Files.
	CCENodeMaskSize int

	// discovered is what Live's API server tells of its networks.
	discovered clusterconfig.Live
	// cce are the nodes' settings for CCE's pools. It is nil unless Live is from an API server.
	cce      *kube.CCE
	ccePools []cce.IPPool
	releases *releases // nil unless they were asked for
}

// Conf returns the first valid network that draws on Kubernetes, or nil.
func (in *Input) Conf() *netconf.Config {
	for _, network := range slices.Concat(in.Networks, in.Files.Networks) {
		if network.Err == nil && network.Config.UsesKubernetes() {
			return network.Config
		}
	}
	return nil
}

// ReadCluster sets Live, and adds the cluster's own settings as far as it tells them.
func (in *Input) ReadCluster(ctx context.Context, c report.Cluster) (err error) {
	if in.discovered, err = c.Discover(ctx); err != nil || in.discovered.KubeadmErr != nil {
		return errors.Join(err, in.discovered.KubeadmErr)
	}
	if in.discovered.Kubeadm != nil {
		in.Configs = append(in.Configs, *in.discovered.Kubeadm)
	}
	if in.Conf() == nil {
		c.CCE = in.discovered.CCE(c.CCE)
	}
	in.Live, err = c.Read(ctx, "")
	if refusal, ok := errors.AsType[*kube.StatusError](err); ok && refusal.Code == http.StatusForbidden && refusal.Resource == kube.Nodes {
		return errors.New("this credential may not list nodes; pass --kubeconfig with one that may, or check this node alone with status")
	}
	if err != nil || c.Client == nil {
		return err
	}
	in.readReleases(ctx, c.Client)
	in.cce, in.CCENodeMaskSize = &c.CCE, c.CCE.NodeMaskSize
	in.ccePools, err = listCCEPools(ctx, c.Client)
	return err
}

// cceSettings returns how the nodes read CCE's pools from an API server, or nil
// if they are not known to have one.
func (in *Input) cceSettings() *kube.CCE {
	if conf := in.Conf(); in.cce == nil && conf != nil && conf.Kubeconfig != "" {
		return &kube.CCE{Namespace: conf.CCENamespace, NodeMaskSize: in.CCENodeMaskSize}
	}
	return in.cce
}
