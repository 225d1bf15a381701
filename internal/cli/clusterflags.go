package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
)

// clusterFlags say which cluster, network and files a command is about.
type clusterFlags struct {
	kube    kubeFlags
	conf    confFlag
	files   []string
	live    bool
	cce     kube.CCE
	timeout time.Duration
}

func (c *clusterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	c.registerKubectl(cmd, time.Minute)
	c.conf.register(cmd)
	flags.StringArrayVarP(&c.files, "filename", "f", nil, "`file` or directory to read, or - for standard input; may be repeated")
	flags.BoolVar(&c.live, "live", false, "read the cluster that kubectl uses, even with -f or --conf (implied by --kubeconfig and --context)")
	flags.StringVar(&c.cce.Namespace, "cce-namespace", "", "read CCE's pools from this `namespace` (default: ipam.cceNamespace)")
	flags.Var((*maskValue)(&c.cce.NodeMaskSize), "cce-node-mask-size", "prefix `length` of blocks of CCE's subnets (default: ipam.cceNodeMaskSize)")
}

// registerKubectl is for a command that reads only kubectl's cluster.
func (c *clusterFlags) registerKubectl(cmd *cobra.Command, timeout time.Duration) {
	c.kube.register(cmd.Flags())
	c.timeout = timeout
	cmd.Flags().Var((*timeoutValue)(&c.timeout), "request-timeout", "how long to wait for all requests together; 0 for no limit")
	complete(cmd, "context", c.kube.completeContext)
}

func (c *clusterFlags) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.timeout)
}

// wantsKubectl reports whether the command line asks for kubectl's cluster.
func (c *clusterFlags) wantsKubectl() bool { return c.live || c.kube != kubeFlags{} }

// givenNetworks returns the networks of --conf, and none by default.
func (c *clusterFlags) givenNetworks() ([]report.Network, error) {
	if c.conf.given == "" {
		return nil, nil
	}
	return c.conf.networks()
}

// ownNetworks returns the networks whose kubeconfig or manifests are to be read,
// or none if kubectl's cluster is. With no flag to decide it, a command about this
// node tries the node's networks first, and any other tries kubectl's cluster.
func (c *clusterFlags) ownNetworks(aboutThisNode bool) ([]report.Network, error) {
	if c.wantsKubectl() {
		return nil, nil
	}
	networks, err := c.conf.networks()
	if c.conf.given != "" || aboutThisNode && err == nil {
		return networks, err
	}
	if _, kubeErr := c.kube.restConfig(); !errors.Is(kubeErr, errNoCluster) {
		return nil, nil
	}
	if err != nil {
		return nil, errors.Join(errNoCluster, err)
	}
	return networks, nil
}

// kubectlCluster takes what the flags leave open from conf, which may be nil.
func (c *clusterFlags) kubectlCluster(conf *netconf.Config) (report.Cluster, error) {
	config, err := c.kube.restConfig()
	if err != nil {
		return report.Cluster{}, err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return report.Cluster{}, err
	}
	return report.Cluster{Client: client.Patient(), CCE: c.cceOf(conf)}, nil
}

func (c *clusterFlags) cceOf(conf *netconf.Config) kube.CCE {
	conf = cmp.Or(conf, &netconf.Config{})
	return kube.CCE{Namespace: cmp.Or(c.cce.Namespace, conf.CCENamespace), NodeMaskSize: cmp.Or(c.cce.NodeMaskSize, conf.CCENodeMaskSize)}
}

// override applies the CCE flags to a network, which may be nil.
func (c *clusterFlags) override(conf *netconf.Config) {
	if cce := c.cceOf(conf); conf != nil {
		conf.CCENamespace, conf.CCENodeMaskSize = cce.Namespace, cce.NodeMaskSize
	}
}
